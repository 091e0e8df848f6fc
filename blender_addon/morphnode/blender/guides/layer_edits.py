"""Reading and writing a node's `LayerEdits`, in mask units and with scene frames.

Strokes and links are stored in the guides mask, and the edges and the strategy in the node's settings.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...guides.layer_edits import LayerEdits, MatteEdge, SubjectLink, SubjectStroke, parse_length
from ...guides.points import SIDES, parse_points

# Grow and Feather are percentages of the image's longer side, which is one mask unit.
PERCENT = 100


def read_layer_edits(settings: Any) -> LayerEdits:
    """Return the edits of the node with `settings`."""
    edges = []
    for side in SIDES:
        grow, feather = (getattr(settings, f"{name}_{side}") / PERCENT for name in ("grow", "feather"))
        if grow or feather:
            edges.append(MatteEdge(side, grow=grow, feather=feather))
    properties = settings.guides.morphnode if settings.guides else None
    strokes = [
        SubjectStroke(
            stroke.side,
            np.array(stroke["points"]).reshape(-1, 2),
            stroke.radius[:],
            remove=stroke.remove,
            frame=_read_frame(stroke),
        )
        for stroke in (properties.strokes if properties else ())
    ]
    links = [
        SubjectLink(link.position_a[:], link.position_b[:], in_front=link.in_front, frame=_read_frame(link))
        for link in (properties.links if properties else ())
    ]
    strategy = None if settings.chosen_strategy == "AUTO" else settings.chosen_strategy.lower()
    return LayerEdits(strokes=strokes, edges=edges, links=links, strategy=strategy)


def write_layer_edits(settings: Any, edits: LayerEdits) -> None:
    """Replace the edits of the node with `settings`, which must have a guides mask."""
    properties = settings.guides.morphnode
    _write_strokes(properties.strokes, edits.strokes)
    _write_links(properties.links, edits.links)
    for side in SIDES:
        edge = edits.get_edge(side)
        setattr(settings, f"grow_{side}", parse_length(edge.grow).mean() * PERCENT)
        setattr(settings, f"feather_{side}", parse_length(edge.feather).mean() * PERCENT)
    settings.chosen_strategy = (edits.strategy or "auto").upper()
    settings.guides.update_tag()


def swap_layer_edits(settings: Any) -> None:
    """Exchange the edits of A and B, for a node whose inputs have been exchanged."""
    settings.grow_a, settings.grow_b = settings.grow_b, settings.grow_a
    settings.feather_a, settings.feather_b = settings.feather_b, settings.feather_a
    if settings.guides:
        for stroke in settings.guides.morphnode.strokes:
            stroke.side = "b" if stroke.side == "a" else "a"
        for link in settings.guides.morphnode.links:
            link.position_a, link.position_b = link.position_b[:], link.position_a[:]


def _write_strokes(collection: Any, strokes: Iterable[SubjectStroke]) -> None:
    collection.clear()
    for stroke in strokes:
        properties = collection.add()
        properties.side = stroke.side
        properties["points"] = parse_points(stroke.points).ravel().tolist()
        properties.radius = parse_length(stroke.radius)
        properties.remove = stroke.remove
        _write_frame(properties, stroke.frame)


def _write_links(collection: Any, links: Iterable[SubjectLink]) -> None:
    collection.clear()
    for link in links:
        properties = collection.add()
        properties.position_a, properties.position_b = map(link.get_point, SIDES)
        properties.in_front = link.in_front
        _write_frame(properties, link.frame)


def _read_frame(properties: Any) -> int | None:
    return properties.frame if properties.follow else None


def _write_frame(properties: Any, frame: int | None) -> None:
    properties.follow = frame is not None
    properties.frame = frame or 0
