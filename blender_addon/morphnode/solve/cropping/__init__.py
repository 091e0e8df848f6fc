"""The automatic crop: where the fit mode "fill" puts its window in an image of another shape."""
