"""The Solve and Solve Range buttons, and the timer's automatic solve."""

from typing import Any

import bpy
from bpy.props import BoolProperty, IntProperty, StringProperty

from ....core.errors import MorphError
from ...jobs.scheduler import record_failure, scheduler_state
from ...nodes import find_context_morphs, require_morph, require_node, resolve_handle
from ...ownership import require_editable
from .stepped import SteppedOperator, Steps

NODE_PROPERTY = {"name": "Node", "description": "A Morph node's name", "options": {"HIDDEN", "SKIP_SAVE"}}


class MORPHNODE_OT_solve(SteppedOperator, bpy.types.Operator):
    """Solve this node again. From a script with no name, solve every node that is out of date"""

    bl_idname = "morphnode.solve"
    bl_label = "Solve"
    bl_options = {"UNDO"}

    node: StringProperty(**NODE_PROPERTY)
    discard_range: BoolProperty(
        name="Discard Range",
        description="Solve only the current frame, and stop following the footage",
        options={"HIDDEN", "SKIP_SAVE"},
    )

    def run_steps(self, context: Any) -> Steps:
        from ...jobs.solving import solve_on_request, solve_stale_nodes

        if not self.node:
            yield from solve_stale_nodes(find_context_morphs(context), replace_missing_maps=True)
            return
        morph = require_node(context, self.node)
        require_editable(morph.tree)
        if self.discard_range:
            morph.settings.follow = False
        with record_failure(morph.tree_uid):
            yield from solve_on_request(morph)


class MORPHNODE_OT_solve_range(SteppedOperator, bpy.types.Operator):
    """Solve every frame of the transition, so that the match follows moving footage"""

    bl_idname = "morphnode.solve_range"
    bl_label = "Solve Range"
    bl_options = {"UNDO"}

    node: StringProperty(**NODE_PROPERTY)
    frame_start: IntProperty(name="Start", description="By default, Time's first key", options={"SKIP_SAVE"})
    frame_end: IntProperty(name="End", description="By default, Time's last key", options={"SKIP_SAVE"})

    def run_steps(self, context: Any) -> Steps:
        from ...jobs.solving import solve_node

        morph = require_morph(context, self.node)
        require_editable(morph.tree)
        frames = get_requested_frames(self, morph.transition_frames)
        morph.settings.follow = True
        with record_failure(morph.tree_uid):
            yield from solve_node(morph, frames)


class MORPHNODE_OT_auto_solve(SteppedOperator, bpy.types.Operator):
    """Solve nodes that went out of date. It makes no undo step, so that undo takes back the edit"""

    bl_idname = "morphnode.auto_solve"
    bl_label = "Solving Morph"
    bl_options = {"INTERNAL"}

    # Tree UIDs, separated by spaces.
    nodes: StringProperty(options={"HIDDEN", "SKIP_SAVE"})

    # Those of the nodes that had Auto Solve on when the job began.
    _automatic_uids = frozenset[int]()

    def run_steps(self, context: Any) -> Steps:
        from ...jobs.solving import solve_stale_nodes
        from ...jobs.speed import bake_speed_keyframes

        tree_uids = set(map(int, self.nodes.split()))
        morphs = [morph for morph in find_context_morphs(context) if morph.tree_uid in tree_uids]
        automatic_morphs = [morph for morph in morphs if morph.settings.automatic]
        locked_handles = [morph.handle for morph in morphs if not morph.settings.automatic]
        self._automatic_uids = frozenset(morph.tree_uid for morph in automatic_morphs)
        yield from solve_stale_nodes(automatic_morphs, trust_hints=True)
        # A locked node is due only for its Speed, and keeps its solution even if it has gone stale since.
        for handle in locked_handles:
            yield from bake_speed_keyframes(resolve_handle(handle))

    def is_obsolete(self, context: Any) -> bool:
        return scheduler_state.is_job_superseded or any(
            morph.tree_uid in self._automatic_uids and not morph.settings.automatic
            for morph in find_context_morphs(context)
        )

    def restart_automatic_solve(self) -> None:
        for tree_uid in map(int, self.nodes.split()):
            scheduler_state.suppressed_states.pop(tree_uid, None)
            scheduler_state.time_fingerprints.pop(tree_uid, None)


def get_requested_frames(operator: Any, default: range) -> range:
    """Return the operator's `frame_start` to `frame_end`. One that is not set comes from `default`."""
    start = operator.frame_start if operator.properties.is_property_set("frame_start") else default[0]
    end = operator.frame_end if operator.properties.is_property_set("frame_end") else default[-1]
    if end < start:
        raise MorphError(f"The range ends on frame {end}, before it starts on frame {start}.")
    return range(start, end + 1)


CLASSES = (MORPHNODE_OT_solve, MORPHNODE_OT_solve_range, MORPHNODE_OT_auto_solve)
