"""The operator that adds a Morph Blend node from files."""

from typing import Any

import bpy
from bpy.props import BoolProperty

from ...jobs.scheduler import schedule_solve
from ...nodes import find_morph_nodes
from .. import framing
from .add import FileBrowserMixin, get_selected_paths
from .stepped import Steps


class MORPHNODE_OT_add_blend(FileBrowserMixin, bpy.types.Operator):
    """Load two to eight images, and average their shapes and colors with a weight for each"""

    bl_idname = "morphnode.add_blend"
    bl_label = "Morph Blend"
    bl_options = {"UNDO"}

    filter_movie: BoolProperty(default=False, options={"HIDDEN"})

    def run_steps(self, context: Any) -> Steps:
        from ...jobs.solving import solve_stale_nodes
        from ..blend_setup import set_up_blend

        scene = context.scene
        node = set_up_blend(scene, get_selected_paths(self))
        morphs = [morph for morph in find_morph_nodes(scene) if morph.node == node]
        if not self.options.is_invoke or bpy.app.background:
            yield from solve_stale_nodes(morphs)
            return
        framing.show_backdrop_and_sidebar(scene)
        schedule_solve(morphs, lambda: framing.frame_selected_nodes(bpy.context.scene))


CLASSES = (MORPHNODE_OT_add_blend,)
