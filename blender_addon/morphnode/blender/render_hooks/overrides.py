"""Changes that are made for one render of a scene, and reverted when it ends.

They are kept by scene, because a scene strip's render runs inside the edit's and has handlers of its own.
"""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ..invalidation.events import Event, reset_on

# Blender truncates a path at 1023 bytes, which must not remove the invalid template after the message.
MAX_PATH_MESSAGE_BYTES = 900


class RenderOverrides:
    """`frame_callbacks` are called with the frame number before each frame of the render."""

    def __init__(self) -> None:
        self.cleanup = ExitStack()
        self.frame_callbacks: list[Callable[[int], None]] = []

    def set_property(self, owner: Any, name: str, value: Any) -> None:
        self.cleanup.callback(setattr, owner, name, getattr(owner, name))
        setattr(owner, name, value)

    def block_output(self, scene: Any, message: str) -> None:
        """Make the render fail when it writes a frame, where it is too late to substitute its engine.

        The output path becomes `message` and an invalid template, and Blender's error quotes it.
        """
        quoted_message = message.encode(errors="replace")[:MAX_PATH_MESSAGE_BYTES].decode(errors="ignore")
        self.set_property(scene.render, "filepath", f"{quoted_message} {{no output}}")
        if not getattr(scene.render, "save_output", True):
            self.set_property(scene.render, "save_output", True)


_overrides: dict[int, RenderOverrides] = {}


def get_overrides(scene: Any) -> RenderOverrides:
    return _overrides.setdefault(scene.session_uid, RenderOverrides())


@reset_on(Event.CLOSE)
def revert_overrides(scene: Any = None) -> None:
    """Revert the changes for the render of `scene`, or for all."""
    for scene_uid in [scene.session_uid] if scene else reversed(list(_overrides)):
        if overrides := _overrides.pop(scene_uid, None):
            overrides.cleanup.close()
