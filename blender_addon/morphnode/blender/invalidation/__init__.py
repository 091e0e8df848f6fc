"""Deciding whether a node's stored solution is still the one that a new solve would give."""
