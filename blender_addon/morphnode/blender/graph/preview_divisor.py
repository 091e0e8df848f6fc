"""The nodes that decide whether a Morph tree draws a preview.

The canvas is divided by the value of DIVISOR_NODE only where a driver reports an interactive evaluation. The
driver gives 0 in a render and without the add-on, so no stored value can reach a final frame.
"""

from typing import Any

from .builder import Graph, Output
from .drivers import add_exact_driver, add_scene_variable

# The names of two Value nodes in a Morph tree, and of the scene property that drives the second.
DIVISOR_NODE = "Preview Divisor"
INTERACTIVE_NODE = "Is Interactive"
INTERACTIVE_PROPERTY = "morphnode_is_interactive"


def get_preview_divisor(tree: Any) -> float:
    """Return the value of DIVISOR_NODE, or 1 if `tree` has none."""
    return tree.nodes[DIVISOR_NODE].outputs[0].default_value if DIVISOR_NODE in tree.nodes else 1.0


def add_preview_nodes(graph: Graph, divisor: float) -> Output:
    """Return a value that is `divisor` in the backdrop and the viewport, and 1 in a render."""
    is_interactive = graph.add_value(0, INTERACTIVE_NODE)
    driver = add_exact_driver(is_interactive.socket, "default_value")
    target = add_scene_variable(driver, "is_interactive", INTERACTIVE_PROPERTY)
    target.use_fallback_value = True
    target.fallback_value = 0
    driver.expression = "is_interactive"
    return (graph.add_value(divisor, DIVISOR_NODE) * is_interactive).max(1)
