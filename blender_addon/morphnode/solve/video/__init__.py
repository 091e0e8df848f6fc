"""Footage: the networks run on keyframes, and optical flow propagates their maps."""
