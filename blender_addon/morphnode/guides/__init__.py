"""Guide pairs and subject clicks: their types, their file format, and tracking them through footage."""
