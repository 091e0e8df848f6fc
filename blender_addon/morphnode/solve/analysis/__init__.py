"""Measurements of an image pair: global alignment, changes, static overlays and optical flow."""
