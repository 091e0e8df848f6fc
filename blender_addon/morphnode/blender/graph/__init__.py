"""The Morph node's node tree. It has only stock compositor nodes, so it renders without the add-on.

Sizes are in pixels. Points are normalized to [0, 1] with y up, and carry z = 1 for the Map UV node.
"""
