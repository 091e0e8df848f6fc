"""How aligned images are mixed over time: retraction, the generator's maps, arrival times and pace."""
