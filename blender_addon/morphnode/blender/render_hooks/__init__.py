"""Bringing Morph nodes up to date before a render, or making that render fail."""
