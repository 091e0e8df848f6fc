"""The guides file: JSON with guides, subject clicks and layer edits, each in the pixels of its own image.

Frame numbers start at 1 in the file, and at 0 in memory.
"""

import json
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..core.atomic import atomic_path
from ..core.errors import MorphError
from ..core.sampling import Array
from .cropping import MAX_ENDPOINT_DISTANCE
from .json_object import JsonObject, SchemaError
from .layer_edits import (
    MAX_STROKE_POINTS,
    STRATEGY_CHOICES,
    LayerEdits,
    MatteEdge,
    SubjectLink,
    SubjectStroke,
    parse_length,
)
from .shapes import SHAPES, Shape, make_ellipse
from .types import SIDES, GuidePair, Guides, Key, PixelGuides, Side, SubjectClick, parse_points

FORMAT_VERSION = 3
MAX_BYTES = 2**20
MAX_FRAME_NUMBER = 1_000_000
MAX_ORDER = 1_000_000
MIN_STROKE_RADIUS = 0.01  # in pixels, which is the precision of the file
# As a multiple of the image's longer side. The canvas of a fitted image extends beyond it.
MAX_STROKE_DISTANCE = 100
POINT_KEYS = ("a", "b", "name", "timing", "muted", "frame", "follow", "keys", "order")
CURVE_KEYS = (*POINT_KEYS, "closed", "shape", "rigid", "locked")
ELLIPSE_KEYS = ("center", "radii", "angle")
CLICK_KEYS = (*SIDES, "remove", "frame", "follow", "after_strokes")
STROKE_KEYS = (*SIDES, "radius", "remove", "frame", "follow")
EDGE_KEYS = ("side", "grow", "feather")
LINK_KEYS = (*SIDES, "in_front", "frame", "follow")
EDIT_KEYS = ("strokes", "edges", "links", "strategy")

Size = tuple[int, int]


def read_guides(path: str | PathLike[str], size_a: Size, size_b: Size) -> PixelGuides:
    """Read a guides file. Positions must lie within A and B, whose sizes are (width, height) in pixels."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise MorphError(f"{path} is larger than the {MAX_BYTES >> 20} MB that a guides file may be.")
        document = json.loads(path.read_bytes(), object_pairs_hook=_reject_duplicate_keys)
        version = document.get("version") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise MorphError(f"{path} needs a newer morphnode: it has format version {version}.")
        return _Parser({"a": size_a, "b": size_b}).parse_document(document)
    except FileNotFoundError as error:
        raise MorphError(f"{path} does not exist.") from error
    except OSError as error:
        raise MorphError(f"Cannot read {path} as a guides file: {error.strerror}.") from error
    except json.JSONDecodeError as error:
        raise MorphError(f"{path} is not valid JSON: {error.msg} (line {error.lineno}).") from error
    except (ValueError, RecursionError) as error:
        raise MorphError(f"{path} is not JSON text in UTF-8 or UTF-16.") from error
    except SchemaError as error:
        raise MorphError(f"In {path}, {error}.") from None


def write_guides(path: str | PathLike[str], guides: Guides) -> None:
    """Replace the file at `path` atomically. `guides` are in pixels, and each is written on one line."""
    sections: dict[str, list[dict[str, Any]]] = {"points": [], "curves": [], "subject": []}
    # The sections lose the order of the pairs, which only a lock depends on.
    has_lock = any(pair.locked for pair in guides.pairs)
    for order, pair in enumerate(guides.pairs, 1):
        entry = _serialize_pair(pair) | ({"order": order} if has_lock else {})
        sections["points" if len(pair.get_points("a")) == 1 else "curves"].append(entry)
    sections["subject"] = [_serialize_click(click) for click in guides.clicks]
    sections |= _serialize_edits(guides.edits)
    members = [f'"version": {FORMAT_VERSION}']
    if guides.edits.strategy:
        members.append(f'"strategy": "{guides.edits.strategy}"')
    for name, entries in _drop_defaults(sections).items():
        lines = ",\n".join(f"    {json.dumps(entry, ensure_ascii=False)}" for entry in entries)
        members.append(f'"{name}": [\n{lines}\n  ]')
    with atomic_path(Path(path)) as staged_path:
        staged_path.write_text("{\n  " + ",\n  ".join(members) + "\n}\n", encoding="utf-8")


class _Parser:
    def __init__(self, image_sizes: dict[Side, Size]) -> None:
        self._image_sizes = image_sizes

    def parse_document(self, document: Any) -> PixelGuides:
        root = JsonObject(document, "", ("version", "points", "curves", "subject", *EDIT_KEYS))
        root.get_int("version", 1, FORMAT_VERSION)
        entries = [(entry, False) for entry in root.get_objects("points", POINT_KEYS)]
        entries += [(entry, True) for entry in root.get_objects("curves", CURVE_KEYS)]
        entries.sort(key=lambda item: _parse_order(item[0]))
        pairs = [self._parse_pair(entry, is_curve) for entry, is_curve in entries]
        clicks = [self._parse_click(entry) for entry in root.get_objects("subject", CLICK_KEYS)]
        sizes = self._image_sizes["a"], self._image_sizes["b"]
        return PixelGuides(pairs, clicks, sizes, edits=self._parse_edits(root))

    def _parse_pair(self, entry: JsonObject, is_curve: bool) -> GuidePair:
        shape = entry.get_choice("shape", SHAPES) if "shape" in entry else "curve"
        points = {side: self._parse_points(entry, side, is_curve, shape) for side in SIDES}
        keys = []
        for key_entry in entry.get_objects("keys", ("frame", *SIDES)):
            for side in (side for side in SIDES if side in key_entry):
                frame = key_entry.get_int("frame", 1, MAX_FRAME_NUMBER) - 1
                key_points = self._parse_points(key_entry, side, is_curve, shape)
                if len(key_points) != len(points[side]):
                    problem = f"must have {len(points[side])} positions, as its curve has"
                    raise key_entry.make_error(side, problem)
                keys.append(Key(frame, side, key_points))
        try:
            return GuidePair(
                points["a"],
                points["b"],
                shape=shape,
                closed=entry.get_bool("closed"),
                rigid=entry.get_bool("rigid"),
                locked=entry.get_bool("locked"),
                timing=entry.get_float("timing", -1, 1),
                muted=entry.get_bool("muted"),
                name=str(entry.get("name", "")),
                # A pair with the same position in both images is a pin.
                frame=_parse_frame(entry, follow_by_default=not np.array_equal(points["a"], points["b"])),
                keys=keys,
            )
        except MorphError as error:
            message = str(error).removesuffix(".")
            raise SchemaError(f"'{entry.path}' is invalid: {message[0].lower()}{message[1:]}") from None

    def _parse_click(self, entry: JsonObject) -> SubjectClick:
        side = _parse_side(entry)
        (point,) = self._parse_points(entry, side, is_curve=False)
        return SubjectClick(
            side,
            point,
            remove=entry.get_bool("remove"),
            frame=_parse_frame(entry, follow_by_default=True),
            after_strokes=entry.get_int("after_strokes", 0, MAX_STROKE_POINTS)
            if "after_strokes" in entry
            else 0,
        )

    def _parse_edits(self, root: JsonObject) -> LayerEdits:
        strokes = [self._parse_stroke(entry) for entry in root.get_objects("strokes", STROKE_KEYS)]
        edges = [self._parse_edge(entry) for entry in root.get_objects("edges", EDGE_KEYS)]
        links = [
            SubjectLink(
                *(self._parse_points(entry, side, is_curve=False)[0] for side in SIDES),
                in_front=entry.get_bool("in_front"),
                frame=_parse_frame(entry, follow_by_default=True),
            )
            for entry in root.get_objects("links", LINK_KEYS)
        ]
        strategy = root.get_choice("strategy", STRATEGY_CHOICES) if "strategy" in root else None
        return LayerEdits(strokes=strokes, edges=edges, links=links, strategy=strategy)

    def _parse_stroke(self, entry: JsonObject) -> SubjectStroke:
        """A stroke may leave its image, as a brush does that paints up to the border."""
        side = _parse_side(entry)
        max_length = max(self._image_sizes[side])
        points = np.array(entry.get_polyline(side, min_length=1))
        if np.abs(points).max() > MAX_STROKE_DISTANCE * max_length:
            raise entry.make_error(side, f"has a position far outside {side.upper()}")
        radius = entry.get_length("radius", MIN_STROKE_RADIUS, MAX_STROKE_DISTANCE * max_length)
        frame = _parse_frame(entry, follow_by_default=True)
        return SubjectStroke(side, points, radius, remove=entry.get_bool("remove"), frame=frame)

    def _parse_edge(self, entry: JsonObject) -> MatteEdge:
        side = entry.get_choice("side", SIDES)
        max_length = max(self._image_sizes[side])
        grow = entry.get_float("grow", -max_length, max_length)
        return MatteEdge(side, grow=grow, feather=entry.get_float("feather", 0, max_length))

    def _parse_points(self, entry: JsonObject, side: Side, is_curve: bool, shape: Shape = "curve") -> Array:
        if shape == "ellipse" and isinstance(entry[side], dict):
            points = _parse_ellipse(JsonObject(entry[side], f"{entry.path}.{side}", ELLIPSE_KEYS)).tolist()
        else:
            points = entry.get_polyline(side) if is_curve else [entry.get_point(side)]
        width, height = self._image_sizes[side]
        limit = 0.5 + get_allowed_overhang(shape)
        for x, y in points:
            if max(abs(x / width - 0.5), abs(y / height - 0.5)) > limit:
                raise entry.make_error(
                    side, f"has [{x:g}, {y:g}], outside {side.upper()}, which is {width}x{height}"
                )
        return np.array(points, np.float64)


def _parse_side(entry: JsonObject) -> Side:
    """Return the one side for which `entry` has a position."""
    sides = [side for side in SIDES if side in entry]
    if len(sides) != 1:
        raise SchemaError(f"'{entry.path}' must have either 'a' or 'b'")
    return sides[0]


def get_allowed_overhang(shape: Shape) -> float:
    """Return how far outside its image a guide may lie, as a fraction of that image's size.

    The image's border can cut a wheel or a line, and clamping its points would change its shape.
    """
    return 0 if shape == "curve" else MAX_ENDPOINT_DISTANCE


def _parse_order(entry: JsonObject) -> int:
    """An entry with no order follows those that have one."""
    return entry.get_int("order", 1, MAX_ORDER) if "order" in entry else MAX_ORDER + 1


def _parse_ellipse(entry: JsonObject) -> Array:
    radii = entry.get_point("radii")
    if min(radii) <= 0:
        raise entry.make_error("radii", f"must be above 0, not {radii}")
    return make_ellipse(entry.get_point("center"), radii, np.radians(entry.get_float("angle", -360, 360)))


def _parse_frame(entry: JsonObject, follow_by_default: bool) -> int | None:
    """Return the index of the frame from which `entry` is tracked, or None if it is not tracked."""
    frame_number = entry.get_int("frame", 1, MAX_FRAME_NUMBER) if "frame" in entry else 1
    return frame_number - 1 if entry.get_bool("follow", follow_by_default or "frame" in entry) else None


def _serialize_pair(pair: GuidePair) -> dict[str, Any]:
    options = {"name": pair.name, "closed": pair.closed, "timing": round(pair.timing, 3), "muted": pair.muted}
    keys = [{"frame": key.frame + 1, key.side: _serialize_points(key.points)} for key in pair.keys]
    a, b = _serialize_points(pair.a), _serialize_points(pair.b)
    return (
        {"a": a, "b": b}
        | ({} if pair.shape == "curve" else {"shape": pair.shape})
        | _drop_defaults(options | {"rigid": pair.rigid, "locked": pair.locked})
        | ({"follow": True} if a == b else {})  # It would be read as a pin.
        | _serialize_frame(pair.frame)
        | _drop_defaults({"keys": keys})
    )


def _serialize_click(click: SubjectClick) -> dict[str, Any]:
    position: dict[str, Any] = {click.side: _serialize_points(click.position)}
    options = {"remove": click.remove, "after_strokes": click.after_strokes}
    return position | _drop_defaults(options) | _serialize_frame(click.frame)


def _serialize_edits(edits: LayerEdits) -> dict[str, list[dict[str, Any]]]:
    """Return the sections of the file that list the strokes, edges and links."""
    edges = []
    for edge in edits.edges:
        grow, feather = (round(float(parse_length(length).mean()), 2) for length in (edge.grow, edge.feather))
        edges.append(_drop_defaults({"side": edge.side, "grow": grow, "feather": feather}))
    links = [
        {"a": _serialize_points(link.a), "b": _serialize_points(link.b)}
        | _drop_defaults({"in_front": link.in_front})
        | _serialize_frame(link.frame)
        for link in edits.links
    ]
    return {
        "strokes": [_serialize_stroke(stroke) for stroke in edits.strokes],
        "edges": edges,
        "links": links,
    }


def _serialize_stroke(stroke: SubjectStroke) -> dict[str, Any]:
    radius_x, radius_y = parse_length(stroke.radius).round(2).clip(MIN_STROKE_RADIUS).tolist()
    members = {
        stroke.side: parse_points(stroke.points).round(2).tolist(),
        "radius": radius_x if radius_x == radius_y else [radius_x, radius_y],
        "remove": stroke.remove,
    }
    return _drop_defaults(members) | _serialize_frame(stroke.frame)


def _serialize_frame(frame: int | None) -> dict[str, Any]:
    if frame is None:
        return {"follow": False}
    return {"frame": frame + 1} if frame else {}


def _serialize_points(points: ArrayLike) -> Any:
    """Return [x, y] for one point, and a list of them for a curve."""
    rounded = parse_points(points).round(2).tolist()
    return rounded if len(rounded) > 1 else rounded[0]


def _drop_defaults(members: dict[str, Any]) -> dict[str, Any]:
    """Every optional member defaults to false, zero or empty."""
    return {name: value for name, value in members.items() if value}


def _reject_duplicate_keys(members: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in members).items():
        if count > 1:
            raise SchemaError(f"one object has the key {key!r} twice")
    return dict(members)
