"""Messages for the user: the solver's warnings, and notices from handlers, which cannot open a popup."""

import sys
from collections.abc import Iterable
from typing import Any

import bpy

from ...core.solver_warnings import add_mirror_remedy
from ..invalidation.events import Event, reset_on
from ..nodes import MorphNode

queued_notices: list[str] = []


def add_remedies(morph: MorphNode, warnings: Iterable[str]) -> tuple[str, ...]:
    """Return the solver's `warnings` about `morph`, with the setting that remedies them."""
    return add_mirror_remedy(warnings, f"Turn {'off' if morph.settings.mirror_b else 'on'} Mirror B.")


def label_warnings(morph: MorphNode, warnings: Iterable[str] | None = None) -> list[str]:
    """Prefix the node's name to each of `warnings`, which are by default those of its last solve."""
    if warnings is None:
        warnings = morph.settings.warnings.splitlines()
    return [f"{morph.node.name}: {warning}" for warning in warnings]


def print_notice(message: str) -> None:
    print(f"morphnode: {message}", file=sys.stderr, flush=True)


def queue_notice(message: str) -> None:
    """Print `message` now, and show it in a popup at the timer's next tick."""
    print_notice(message)
    queued_notices.append(message)


def show_queued_notices() -> None:
    messages = list(queued_notices)
    _clear_notices()

    def draw(menu: Any, _context: Any) -> None:
        for message in messages:
            menu.layout.label(text=message, translate=False)

    if messages:
        bpy.context.window_manager.popup_menu(draw, title="Morph", icon="ERROR")


@reset_on(Event.CLOSE)
def _clear_notices() -> None:
    queued_notices.clear()
