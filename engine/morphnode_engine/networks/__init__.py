"""The networks, one component a file.

They take network images: (N, 4, H, W) from 0 to 1, sRGB-encoded color premultiplied by alpha, then alpha.
Offsets and fields are in canvas units, in which the image's side is 1.

The name of a submodule that has parameters is a `state_dict` key in stored runs and bare graphs.
"""
