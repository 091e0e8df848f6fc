"""From two images to a `Solution`, with NumPy and ONNX Runtime. Read `pipeline.py` first.

`solver.py` is the entry point for one pair and `video/sequence.py` for footage. Positions and lengths are in
canvas units (0 to 1, x right, y down) unless a name says pixels. A display image is (n, n, 4): sRGB-encoded
color times alpha, then alpha, all from 0 to 1.
"""
