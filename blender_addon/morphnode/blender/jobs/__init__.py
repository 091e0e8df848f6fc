"""Solving nodes in cancellable steps, and scheduling those solves."""
