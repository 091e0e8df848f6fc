"""A `Placement` as the JSON that a .blend file stores."""

import json
from dataclasses import asdict

from ...core.placement import CENTERED, Placement


def encode_placement(placement: Placement) -> str:
    """Return "" for the centered crop, which is also what a node from before data version 4 has."""
    return "" if placement == CENTERED else json.dumps(asdict(placement), default=float)


def decode_placement(text: str) -> Placement:
    return Placement(**json.loads(text)) if text else CENTERED
