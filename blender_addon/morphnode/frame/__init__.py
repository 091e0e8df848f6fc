"""The `Solution` type, and the frame formula that renders it.

The formula is written once, against `operations.Operations`. NumPy evaluates it, the JIT compiles it, and
Blender builds nodes and shaders from it. When a `formula_step` changes, increment `SHARED_GROUP_REVISION`
in `blender/graph/builder.py`.
"""
