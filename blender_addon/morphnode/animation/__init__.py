"""The job behind `morphnode morph`: from input files to an animation on disk."""
