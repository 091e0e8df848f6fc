"""Flat graphics: recognizing one, and aligning two by their outlines. No network runs here."""
