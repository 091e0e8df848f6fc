"""The solver warning whose remedy has another name in each interface."""

from collections.abc import Iterable

OPPOSITE_FACING_WARNING = "The subjects face opposite ways."


def add_mirror_remedy(warnings: Iterable[str], remedy: str) -> tuple[str, ...]:
    """Return `warnings` with the sentence `remedy` appended to `OPPOSITE_FACING_WARNING`."""
    return tuple(
        f"{warning} {remedy}" if warning == OPPOSITE_FACING_WARNING else warning for warning in warnings
    )
