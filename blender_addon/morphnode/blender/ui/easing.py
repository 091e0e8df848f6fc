"""Each `Easing` as the properties of Time's two keyframes."""

import math
from typing import Any

from ...core.easing import BACK_STRENGTH, Easing

EASING_ITEMS = [
    (Easing.LINEAR.name, "Linear", "Constant speed"),
    (Easing.IN.name, "Ease In", "Start slowly"),
    (Easing.OUT.name, "Ease Out", "End slowly"),
    (Easing.IN_OUT.name, "Ease In and Out", "Start and end slowly"),
    (Easing.BACK.name, "Back", "Overshoot the next image and return. Turns on Extrapolate"),
    (Easing.ELASTIC.name, "Elastic", "Oscillate around the next image. Turns on Extrapolate"),
]
_KEYFRAME_PROPERTIES: dict[Easing, dict[str, Any]] = {
    Easing.LINEAR: {"interpolation": "LINEAR"},
    Easing.IN: {"interpolation": "QUAD", "easing": "EASE_IN"},
    Easing.OUT: {"interpolation": "QUAD", "easing": "EASE_OUT"},
    Easing.IN_OUT: {
        "interpolation": "BEZIER",
        "handle_left_type": "AUTO_CLAMPED",
        "handle_right_type": "AUTO_CLAMPED",
    },
    Easing.BACK: {"interpolation": "BACK", "easing": "EASE_OUT", "back": BACK_STRENGTH},
    # With a period of 0, Blender uses ELASTIC_PERIOD times the duration.
    Easing.ELASTIC: {"interpolation": "ELASTIC", "easing": "EASE_OUT", "amplitude": 1.0, "period": 0.0},
}


def set_easing(node: Any, curve: Any, easing: Easing) -> None:
    """Apply `easing` to `curve`, the two keyframes of the Morph `node`'s Time."""
    for point in curve.keyframe_points:
        for name, value in _KEYFRAME_PROPERTIES[easing].items():
            setattr(point, name, value)
    curve.update()
    if easing.overshoots:
        node.node_tree.morphnode.extrapolate = True


def detect_easing(curve: Any) -> Easing | None:
    """Return the easing that `curve` has, or None if the user has given it another shape."""
    points = curve.keyframe_points
    if curve.modifiers or [point.co.y for point in points] != [0, 1]:
        return None

    def has_properties(point: Any, properties: dict[str, Any]) -> bool:
        return all(
            math.isclose(getattr(point, name), value, abs_tol=1e-5)
            if isinstance(value, float)
            else getattr(point, name) == value
            for name, value in properties.items()
        )

    # Of the last keyframe, only a Bezier curve reads anything but the position.
    if points[0].interpolation == "BEZIER" and points[1].handle_left_type != "AUTO_CLAMPED":
        return None
    matches = (easing for easing, values in _KEYFRAME_PROPERTIES.items() if has_properties(points[0], values))
    return next(matches, None)
