"""Solving before a render from the interface. Once the render's thread has started, it is too late."""

from typing import Any

import bpy
from bpy.props import BoolProperty

from ....core.errors import MorphError
from ...jobs.scheduler import scheduler_state
from ...nodes import MorphNode, find_rendered_morphs
from ...render_hooks.render_buttons import RENDER_OPTIONS
from .stepped import SteppedOperator, Steps

HIDDEN_FLAG = {"options": {"HIDDEN", "SKIP_SAVE"}}


class MORPHNODE_OT_render(SteppedOperator, bpy.types.Operator):
    """Solve the Morph nodes that are out of date, then render"""

    bl_idname = "morphnode.render"
    bl_label = "Solving Before Render"
    bl_options = {"INTERNAL"}

    animation: BoolProperty(**HIDDEN_FLAG)
    write_still: BoolProperty(**HIDDEN_FLAG)
    use_viewport: BoolProperty(**HIDDEN_FLAG)
    use_sequencer_scene: BoolProperty(**HIDDEN_FLAG)

    @classmethod
    def poll(cls, context: Any) -> bool:
        """Without a Morph node, a shortcut falls through to Blender's own operator."""
        return any(find_rendered_morphs(scene) for scene in (context.scene, context.sequencer_scene) if scene)

    def invoke(self, context: Any, _event: Any) -> set[str]:
        if not scheduler_state.job:
            return self.execute(context)
        scheduler_state.queued_render = self._get_options()
        return {"FINISHED"}

    def run_steps(self, context: Any) -> Steps:
        from ...jobs.solving import solve_stale_nodes
        from ...storage.baked import describe_missing_map

        morphs = [morph for morph in self._find_morphs() if morph.settings.automatic]
        rendered_frames = {morph.tree_uid: self._get_rendered_frames(morph) for morph in morphs}
        yield from solve_stale_nodes(morphs, rendered_frames=rendered_frames)
        for morph in self._find_morphs():
            if missing_map := describe_missing_map(morph.tree):
                raise MorphError(missing_map)

    def finish(self, context: Any) -> set[str]:
        result = super().finish(context)
        # The render thread's handler would otherwise go by the states from before the solve.
        scheduler_state.states.clear()
        bpy.ops.render.render("INVOKE_DEFAULT", **self._get_options())
        return result

    def _get_scene(self) -> Any:
        return bpy.context.sequencer_scene if self.use_sequencer_scene else bpy.context.scene

    def _find_morphs(self) -> list[MorphNode]:
        return find_rendered_morphs(scene) if (scene := self._get_scene()) else []

    def _get_rendered_frames(self, morph: MorphNode) -> range | None:
        scene = morph.scene
        if scene != self._get_scene():  # a scene strip can show any of its scene's frames
            return morph.transition_frames if self.animation else None
        if self.animation:
            return range(scene.frame_start, scene.frame_end + 1, scene.frame_step)
        return morph.current_frame_range

    def _get_options(self) -> dict[str, bool]:
        return {name: getattr(self, name) for name in RENDER_OPTIONS}


CLASSES = (MORPHNODE_OT_render,)
