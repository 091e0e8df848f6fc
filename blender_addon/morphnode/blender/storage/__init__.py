"""The data that a node stores in the .blend and in files beside it."""
