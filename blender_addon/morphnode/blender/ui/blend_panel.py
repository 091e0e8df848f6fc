"""The parts of the sidebar that only a Morph Blend node has."""

from typing import Any

from ..graph.blend_interface import BLEND_INPUTS, get_weight_name
from ..inputs.sources import list_linked_inputs
from ..nodes import MorphNode
from ..titles import get_source_name

NEGATIVE_WEIGHT_MESSAGE = "{} is negative, so it counts as 0."
NO_WEIGHT_MESSAGE = "No weight is above 0, so all inputs count equally."


def draw_weights(column: Any, morph: MorphNode) -> None:
    """Draw the weight of each linked input, under the name of its image."""
    inputs = morph.node.inputs
    for name in list_linked_inputs(morph, BLEND_INPUTS):
        weight = inputs[get_weight_name(name)]
        row = column.row()
        row.enabled = not weight.is_linked
        row.prop(weight, "default_value", text=get_source_name(morph, inputs[name]) or name, translate=False)


def describe_invalid_weights(morph: MorphNode) -> str:
    """Return a sentence on how the node treats its current weights, or "" if they are valid."""
    weights = morph.get_input_sockets(map(get_weight_name, list_linked_inputs(morph, BLEND_INPUTS)))
    if weights and not any(weight.is_linked or weight.default_value > 0 for weight in weights):
        return NO_WEIGHT_MESSAGE
    negative_names = (weight.name for weight in weights if not weight.is_linked and weight.default_value < 0)
    return next(map(NEGATIVE_WEIGHT_MESSAGE.format, negative_names), "")
