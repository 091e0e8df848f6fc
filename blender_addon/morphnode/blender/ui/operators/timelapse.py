"""Aligning the images of a chain, and matching their color."""

from dataclasses import replace
from typing import Any

import bpy
from bpy.props import BoolProperty, StringProperty

from ....core.errors import MorphError
from ...chain import find_chain
from ...jobs.scheduler import poll_nodes, scheduler_state
from ...nodes import MorphNode, NodeHandle, find_context_morphs, require_morph
from .solve import NODE_PROPERTY
from .stepped import SteppedOperator, Steps

ALIGN_PROPERTY = {
    "name": "Align",
    "description": "Give the images' common subject one position, size and roll, and crop away the borders",
}
MATCH_COLOR_PROPERTY = {
    "name": "Match Color",
    "description": "Even the exposure and white balance of the images' common subject, but keep slow changes",
}


class MORPHNODE_OT_stabilize_chain(SteppedOperator, bpy.types.Operator):
    """Align this chain's images on their common subject, or match its color, and solve the chain"""

    bl_idname = "morphnode.stabilize_chain"
    bl_label = "Stabilize Chain"
    bl_options = {"UNDO", "INTERNAL"}

    node: StringProperty(**NODE_PROPERTY)
    align: BoolProperty(**ALIGN_PROPERTY, options={"SKIP_SAVE"})
    match_color: BoolProperty(**MATCH_COLOR_PROPERTY, options={"SKIP_SAVE"})

    @classmethod
    def description(cls, _context: Any, properties: Any) -> str:
        return (ALIGN_PROPERTY if properties.align else MATCH_COLOR_PROPERTY)["description"]

    def run_steps(self, context: Any) -> Steps:
        if not (self.align or self.match_color):
            raise MorphError("Turn on align, match_color or both.")
        yield from stabilize_chain(require_morph(context, self.node), self.align, self.match_color)


def stabilize_chain(morph: MorphNode, align: bool, match_color: bool) -> Steps:
    """Place and solve the whole chain that `morph` is in."""
    from ...jobs.timelapse import stabilize_and_solve
    from ..chains import get_chain_sources

    chain = find_chain(morph.node)
    _, is_loop = get_chain_sources(chain)
    morphs = [replace(morph, node=node) for node in chain.morphs]
    return stabilize_and_solve(morphs, is_loop, align=align, match_color=match_color)


def start_stabilizing(handle: NodeHandle, align: bool, match_color: bool) -> None:
    """Start the modal operator on a new chain, from a timer. An undo may have removed the chain since."""
    for morph in find_context_morphs(bpy.context):
        if morph.handle == handle and not scheduler_state.job:
            poll_nodes(bpy.context)  # or Esc would not keep the nodes from being solved automatically
            bpy.ops.morphnode.stabilize_chain(
                "INVOKE_DEFAULT", node=morph.node.name, align=align, match_color=match_color
            )
            return


CLASSES = (MORPHNODE_OT_stabilize_chain,)
