"""The Morph node's sockets. Keyframes and drivers address a socket by index, so new ones are appended."""

from typing import Any, NamedTuple

from .builder import BOOL, COLOR, FLOAT, TRANSPARENT, VECTOR

SINGLE = {"structure_type": "SINGLE"}
UNIT_RANGE = {"subtype": "FACTOR", "min_value": 0.0, "max_value": 1.0}
FACTOR = UNIT_RANGE | SINGLE
IMAGE = {"hide_value": True, "default_value": TRANSPARENT}
MASK = {"hide_value": True, "default_value": 1.0}


class SocketSpec(NamedTuple):
    name: str
    socket_type: str
    description: str
    properties: dict[str, Any] | None = None


IMAGE_OUTPUT = SocketSpec("Image", COLOR, "The morph")
PASS_OUTPUTS = [
    SocketSpec("Warped A", COLOR, "A, warped to this time"),
    SocketSpec("Warped B", COLOR, "B, warped to this time"),
    SocketSpec("ST Map A", VECTOR, "Where each pixel samples A, for a Map UV node"),
    SocketSpec("ST Map B", VECTOR, "Where each pixel samples B, for a Map UV node"),
    SocketSpec("Vector", COLOR, "Motion in pixels per frame, for a Vector Blur node's Speed"),
    SocketSpec("Confidence", FLOAT, "Confidence of the match, from 0 to 1"),
    SocketSpec("Subject", FLOAT, "The subject's matte at this time. With one layer, the morph's alpha"),
    SocketSpec("Subject ST A", VECTOR, "Where the subject layer samples A"),
    SocketSpec("Subject ST B", VECTOR, "Where the subject layer samples B"),
    SocketSpec("Background ST A", VECTOR, "Where the background layer samples A"),
    SocketSpec("Background ST B", VECTOR, "Where the background layer samples B"),
]
# By panel name. The first inputs are in no panel.
INPUTS = {
    "": [
        SocketSpec("A", COLOR, "The image at Time 0", IMAGE),
        SocketSpec("B", COLOR, "The image at Time 1", IMAGE),
        SocketSpec("Time", FLOAT, "Progress from A to B", FACTOR | {"default_value": 0.5}),
        SocketSpec("Separate Style", BOOL, "Time changes only the shape, and Style the appearance", SINGLE),
        SocketSpec("Style", FLOAT, "Progress from A's appearance to B's", FACTOR | {"default_value": 0.5}),
        SocketSpec(
            "Generator", FLOAT, "Strength of the generator's correction", FACTOR | {"default_value": 1.0}
        ),
    ],
    "Subject": [
        SocketSpec("Mask A", FLOAT, "White on A's subject. A rough mask is sufficient", MASK),
        SocketSpec("Mask B", FLOAT, "White on B's subject. A rough mask is sufficient", MASK),
    ],
    "Timing": [
        SocketSpec(
            "Matte", FLOAT, "Drawn on A: white changes early, black late", UNIT_RANGE | {"default_value": 0.5}
        ),
        SocketSpec(
            "Spread", FLOAT, "How much earlier white is, and black later", FACTOR | {"default_value": 0.5}
        ),
        SocketSpec(
            "Speed",
            FLOAT,
            "Time's change in one frame, for the Vector output. It follows Time automatically",
            SINGLE | {"default_value": 1 / 24},
        ),
        SocketSpec(
            "Active", BOOL, "Off, the node is transparent and does no work", SINGLE | {"default_value": True}
        ),
        SocketSpec(
            "Acceleration", FLOAT, "Speed's change in one frame. It follows Time automatically", SINGLE
        ),
    ],
    "Clean Plates": [
        SocketSpec("Clean A", COLOR, "A without its subject, instead of an inpainted fill", IMAGE),
        SocketSpec("Clean B", COLOR, "B without its subject, instead of an inpainted fill", IMAGE),
    ],
}
INPUT_TYPES = {spec.name: spec.socket_type for specs in INPUTS.values() for spec in specs}
IMAGE_INPUTS = ("A", "B", "Mask A", "Mask B", "Matte", "Clean A", "Clean B")


def get_region_flag_name(input_name: str) -> str:
    """Return the name of a Value node in the tree: 0 if a cropped render never crops that image input."""
    return f"{input_name} Follows Region"


REGION_FLAGS = {name: get_region_flag_name(name) for name in IMAGE_INPUTS}


def add_sockets(tree: Any) -> None:
    """Add the inputs and outputs that `tree` lacks."""
    is_new = not tree.interface.items_tree
    add_missing_sockets(tree, [IMAGE_OUTPUT], "OUTPUT")
    add_input_sockets(tree)
    # A version 1 tree has its passes outside any panel, and an output must keep its index.
    add_missing_sockets(
        tree, PASS_OUTPUTS, "OUTPUT", "Passes" if is_new or _find_panel(tree, "Passes") else ""
    )


def add_input_sockets(tree: Any) -> None:
    """Add the inputs that `tree` lacks."""
    for panel_name, specs in INPUTS.items():
        add_missing_sockets(tree, specs, "INPUT", panel_name)


def add_missing_sockets(tree: Any, specs: list[SocketSpec], in_out: str, panel_name: str = "") -> None:
    """Append each of `specs` that `tree` lacks to the panel `panel_name`, which is created if necessary."""
    interface = tree.interface
    panel = _find_panel(tree, panel_name)
    if panel_name and panel is None:
        panel = interface.new_panel(panel_name, default_closed=True)
    existing_names = {item.name for item in interface.items_tree if item.item_type == "SOCKET"}
    for spec in specs:
        if spec.name in existing_names:
            continue
        socket = interface.new_socket(
            spec.name, description=spec.description, in_out=in_out, socket_type=spec.socket_type, parent=panel
        )
        for name, value in (spec.properties or {}).items():
            # Setting `subtype` replaces the socket's Python type, so it is looked up again.
            setattr(interface.items_tree[socket.index], name, value)


def _find_panel(tree: Any, name: str) -> Any:
    panels = (item for item in tree.interface.items_tree if item.item_type == "PANEL")
    return next((panel for panel in panels if panel.name == name), None)
