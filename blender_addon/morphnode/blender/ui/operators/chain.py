"""Adding, removing and reordering the images of a chain, and resetting its timing."""

from typing import Any

import bpy
from bpy.props import IntProperty, StringProperty

from ....core.errors import MorphError
from ...chain import find_chain
from ...nodes import MorphNode, require_morph
from ..timing import ChainTiming
from .add import FileBrowserMixin, get_selected_paths
from .solve import NODE_PROPERTY
from .stepped import SteppedOperator, Steps

INDEX_PROPERTY = {"description": "An index in the chain, counted from 0", "options": {"HIDDEN", "SKIP_SAVE"}}


class _ChainEditOperator(SteppedOperator):
    """Rebuilds a chain after `edit_sources` has changed its list of images."""

    bl_options = {"UNDO", "INTERNAL"}

    node: StringProperty(**NODE_PROPERTY)

    def execute(self, context: Any) -> set[str]:
        return self.run_blocking(context)

    def run_steps(self, context: Any) -> Steps:
        from ..chains import get_chain_sources, rebuild_chain

        morph = _require_editable_morph(context, self.node)
        chain = find_chain(morph.node)
        sources, _ = get_chain_sources(chain)
        self.edit_sources(morph, sources)
        rebuild_chain(morph.scene, chain, sources)
        morph.scene.frame_set(morph.scene.frame_current)
        yield 1.0

    def edit_sources(self, morph: MorphNode, sources: list[Any]) -> None:
        raise NotImplementedError


class MORPHNODE_OT_add_pictures(FileBrowserMixin, _ChainEditOperator, bpy.types.Operator):
    """Add pictures to the end of this chain, which grows longer"""

    bl_idname = "morphnode.add_pictures"
    bl_label = "Add Pictures"

    def edit_sources(self, morph: MorphNode, sources: list[Any]) -> None:
        from ...inputs.image_files import inspect_file
        from ..shot import find_source_socket, load_source

        scene = morph.scene
        tree = morph.node.id_data
        for file in [inspect_file(path) for path in get_selected_paths(self)]:
            sources.append(
                find_source_socket(tree, file.path) or load_source(scene, tree, file, scene.frame_start)
            )


class MORPHNODE_OT_remove_picture(_ChainEditOperator, bpy.types.Operator):
    """Take this picture out of the chain. A pair that has guides is kept, muted, in case it comes back"""

    bl_idname = "morphnode.remove_picture"
    bl_label = "Remove Picture"

    index: IntProperty(**INDEX_PROPERTY)

    def edit_sources(self, morph: MorphNode, sources: list[Any]) -> None:
        sources.pop(_check_index(self.index, sources))


class MORPHNODE_OT_move_picture(_ChainEditOperator, bpy.types.Operator):
    """Move this picture along the chain. Each pair keeps its guides"""

    bl_idname = "morphnode.move_picture"
    bl_label = "Move Picture"

    index: IntProperty(**INDEX_PROPERTY)
    to: IntProperty(**INDEX_PROPERTY)

    def edit_sources(self, morph: MorphNode, sources: list[Any]) -> None:
        sources.insert(_check_index(self.to, sources), sources.pop(_check_index(self.index, sources)))


class MORPHNODE_OT_reset_timing(SteppedOperator, bpy.types.Operator):
    """Discard the edits to Time's keyframes, and give every transition the chain's Frames, Hold and Easing"""

    bl_idname = "morphnode.reset_timing"
    bl_label = "Reset Edited Keys"
    bl_options = {"UNDO", "INTERNAL"}

    node: StringProperty(**NODE_PROPERTY)

    def execute(self, context: Any) -> set[str]:
        return self.run_blocking(context)

    def run_steps(self, context: Any) -> Steps:
        ChainTiming(_require_editable_morph(context, self.node)).reset_edits()
        yield 1.0


def _require_editable_morph(context: Any, name: str) -> MorphNode:
    morph = require_morph(context, name)
    if not morph.node.id_data.is_editable:
        raise MorphError("This chain is linked from another file, so it cannot be changed.")
    return morph


def _check_index(index: int, sources: list[Any]) -> int:
    if not 0 <= index < len(sources):
        raise MorphError(f"The chain has pictures 0 to {len(sources) - 1}, and no picture {index}.")
    return index


CLASSES = (
    MORPHNODE_OT_add_pictures,
    MORPHNODE_OT_remove_picture,
    MORPHNODE_OT_move_picture,
    MORPHNODE_OT_reset_timing,
)
