"""Utilities for every other layer: errors, resampling, color, the canvas, threads and atomic file writes."""
