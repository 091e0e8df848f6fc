"""Dense optical flow between two images of one scene, and the layers that it gives. `layers` is the entry.

Arrays here are planar, (C, n, n), because NumPy is slow on a short last axis. A flow is (2, n, n): an (x, y)
displacement in pixels of its own grid.

- A halfway flow `f` lies on the halfway grid: pixel `p` is at `p - f / 2` in A and at `p + f / 2` in B.
- A one-sided flow lies on A or on B, and leads to the other image.

Choices between candidates are soft, so that rounding an input moves the result only a little.
"""
