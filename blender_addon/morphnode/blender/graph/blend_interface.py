"""The Morph Blend node's sockets. Keyframes and drivers address a socket by index, so the order is fixed."""

from typing import Any

from .builder import COLOR, FLOAT
from .interface import IMAGE, SINGLE, SocketSpec, add_missing_sockets

BLEND_INPUTS = tuple("ABCDEFGH")


def get_weight_name(input_name: str) -> str:
    return f"Weight {input_name}"


def add_blend_sockets(tree: Any) -> None:
    add_missing_sockets(tree, [SocketSpec("Image", COLOR, "The blend")], "OUTPUT")
    for name in BLEND_INPUTS:
        description = f"{name}'s share of the shape and the color, relative to the other weights"
        specs = [
            SocketSpec(name, COLOR, "An image to blend", IMAGE),
            SocketSpec(
                get_weight_name(name), FLOAT, description, SINGLE | {"default_value": 1.0, "min_value": 0.0}
            ),
        ]
        add_missing_sockets(tree, specs, "INPUT")
