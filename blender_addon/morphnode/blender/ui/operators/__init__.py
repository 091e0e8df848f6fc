"""The operators. Each imports its implementation lazily, so that the add-on enables quickly."""

from . import add, blend, chain, guides, render, sequence, solve, timelapse, transition

CLASSES = tuple(
    cls
    for module in (add, blend, chain, timelapse, solve, guides, sequence, render, transition)
    for cls in module.CLASSES
)
