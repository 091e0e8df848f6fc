"""Flipping a side's inputs left to right on the canvas."""

from typing import Any

from .builder import Graph, Output

# The image inputs that lie over A, and those that lie over B.
INPUTS_BY_SIDE = {"a": ("A", "Mask A", "Clean A", "Matte"), "b": ("B", "Mask B", "Clean B")}
GRAYSCALE_INPUTS = ("Mask A", "Mask B", "Matte")


def get_image_input_name(input_name: str) -> str:
    """Return "A" or "B" for an input that lies over that image, and otherwise `input_name` itself."""
    return next((names[0] for names in INPUTS_BY_SIDE.values() if input_name in names), input_name)


def list_mirrored_inputs(tree: Any) -> tuple[str, ...]:
    """Return the names of the inputs that the settings of the Morph tree `tree` flip."""
    settings = tree.morphnode
    return INPUTS_BY_SIDE["a"] * settings.flips_a + INPUTS_BY_SIDE["b"] * settings.flips_b


def mirror_fitted_image(graph: Graph, fitted: dict[str, Output]) -> dict[str, Output]:
    """Flip a result of `fit_to_canvas`. Its mapping still leads to the image as it arrived."""
    (image,) = graph.call_node("CompositorNodeFlip", {0: fitted["image"], "Flip X": True, "Flip Y": False})
    mirrored = {
        "image": image,
        "scale": fitted["scale"] * (-1.0, 1.0, 1.0),
        "shift": fitted["scale"].multiply_add((1.0, 0.0, 0.0), fitted["shift"]),
    }
    if "shear" in fitted:
        mirrored["shear"] = fitted["shear"] * (1.0, -1.0, 1.0)
        mirrored["shift"] = fitted["shear"].multiply_add((0.0, 1.0, 0.0), mirrored["shift"])
    return mirrored
