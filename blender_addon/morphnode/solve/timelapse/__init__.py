"""Stabilizing a chain of photographs: one placement an image that aligns a subject and evens the color.

    images -> subjects (candidates) -> registration (poses) -> framing, exposure -> placements

`chain.py` is the entry point. A position is a complex number `x + iy` in image heights, with y down, so that
a similarity transform is one product and one sum.
"""
