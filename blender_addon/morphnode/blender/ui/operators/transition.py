"""Adding a Morph transition in the Sequencer."""

from typing import Any

import bpy
from bpy.props import IntProperty

from ....core.errors import MorphError
from ...jobs.scheduler import schedule_solve
from ...nodes import find_morph_nodes
from ...strips import HAS_TRANSITIONS
from .stepped import SteppedOperator, Steps

UNSUPPORTED_MESSAGE = "A Morph transition needs Blender 5.2 or later"


class MORPHNODE_OT_add_transition(SteppedOperator, bpy.types.Operator):
    """Morph one of the two selected strips into the other"""

    bl_idname = "morphnode.add_transition"
    bl_label = "Morph"
    bl_options = {"REGISTER", "UNDO"}

    length: IntProperty(
        name="Length", description="In frames, for strips that only touch", default=12, min=2, soft_max=100
    )

    @classmethod
    def poll(cls, context: Any) -> bool:
        if not HAS_TRANSITIONS:
            cls.poll_message_set(UNSUPPORTED_MESSAGE)
            return False
        from ..transition import get_selected_strips

        if len(get_selected_strips(_get_sequencer_scene(context))) != 2:
            cls.poll_message_set("Select two strips that have images")
            return False
        return True

    def execute(self, context: Any) -> set[str]:
        return self.run_blocking(context)

    def run_steps(self, context: Any) -> Steps:
        from ...jobs.solving import solve_stale_nodes
        from ..transition import add_transition

        scene = _get_sequencer_scene(context)
        if not scene.is_editable:
            raise MorphError("This edit is linked from another file, so strips cannot be added to it.")
        strip = add_transition(scene, self.length)
        morphs = [morph for morph in find_morph_nodes(scene) if morph.strip == strip]
        if bpy.app.background:
            # The GPU compositor crashes on a machine that has no display driver.
            scene.render.compositor_device = "CPU"
        if bpy.app.background or not (self.options.is_invoke or self.options.is_repeat):
            yield from solve_stale_nodes(morphs)
        else:
            schedule_solve(morphs)


def _get_sequencer_scene(context: Any) -> Any:
    return context.sequencer_scene or context.scene


CLASSES = (MORPHNODE_OT_add_transition,)
