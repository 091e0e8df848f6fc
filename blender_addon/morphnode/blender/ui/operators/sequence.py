"""The Render Sequence operator."""

from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty

from ....core.atomic import describe_stale_frames
from ....core.errors import MorphError
from ...chain import find_chain
from ...files import resolve_path
from ...nodes import find_morph_nodes, require_morph, resolve_handle
from .solve import NODE_PROPERTY, get_requested_frames
from .stepped import SteppedOperator, Steps

if TYPE_CHECKING:
    from ..sequence import OutputName

DIALOG_WIDTH = 420
DIALOG_PROPERTIES = (
    "directory", "file_name", "file_format", "whole_chain", "frame_start", "frame_end", "add_strip",
    "overwrite",
)  # fmt: skip


class MORPHNODE_OT_render_sequence(SteppedOperator, bpy.types.Operator):
    """Write this morph or its whole chain, as frames or as a movie"""

    bl_idname = "morphnode.render_sequence"
    bl_label = "Render Sequence"
    bl_options = {"UNDO"}

    node: StringProperty(**NODE_PROPERTY)
    directory: StringProperty(
        name="Folder", default="//morph", subtype="DIR_PATH", options={"PATH_SUPPORTS_BLEND_RELATIVE"}
    )
    file_name: StringProperty(
        name="Name",
        description="The file's name. Frames get their number at its end, or in place of ####",
        default="morph",
    )
    file_format: EnumProperty(
        name="Format",
        items=[
            ("PNG", "PNG", ""),
            ("OPEN_EXR", "OpenEXR", ""),
            ("TIFF", "TIFF", ""),
            ("JPEG", "JPEG", ""),
            None,
            ("MP4", "MP4", "H.264, which every player takes"),
            ("PRORES", "ProRes 4444", "A QuickTime movie with alpha"),
            ("WEBM", "WebM", "VP9 with alpha"),
        ],
    )
    whole_chain: BoolProperty(
        name="Whole Chain", description="Off, only this node's pair is written", default=True
    )
    frame_start: IntProperty(name="Start", options={"SKIP_SAVE"})
    frame_end: IntProperty(name="End", options={"SKIP_SAVE"})
    add_strip: BoolProperty(name="Add Strip", description="Add the frames to the Video Sequencer")
    overwrite: BoolProperty(
        name="Overwrite", description="Replace frames of the same names", options={"SKIP_SAVE"}
    )

    def invoke(self, context: Any, _event: Any) -> set[str]:
        self.frame_start, self.frame_end = context.scene.frame_start, context.scene.frame_end
        return context.window_manager.invoke_props_dialog(self, width=DIALOG_WIDTH, confirm_text="Render")

    def draw(self, _context: Any) -> None:
        layout = self.layout
        layout.use_property_split = True
        layout.use_property_decorate = False
        for name in DIALOG_PROPERTIES:
            layout.prop(self, name)
        try:
            layout.label(text=self._parse_name().format_name(self.frame_start), icon="FILE", translate=False)
        except MorphError as error:
            layout.label(text=str(error), icon="ERROR")

    def _parse_name(self) -> "OutputName":
        """Raise MorphError if `directory` or `file_name` is invalid."""
        from ..sequence import OutputName

        if self.directory.startswith("//") and not bpy.data.filepath:
            raise MorphError("Save the .blend file first, or choose a folder by its full path.")
        return OutputName.from_file_name(self.file_name, self.file_format)

    def run_steps(self, context: Any) -> Steps:
        from ...invalidation.state import get_node_state
        from ...jobs.solving import solve_stale_nodes
        from ...storage.baked import describe_missing_map
        from ..sequence import add_strip, find_stale_frames, write_sequence

        name = self._parse_name()
        selected = require_morph(context, self.node)
        if selected.strip:
            raise MorphError("A transition renders with its edit: use Render > Render Animation.")
        scene = selected.scene
        handle = selected.handle
        frames = get_requested_frames(self, range(scene.frame_start, scene.frame_end + 1))
        directory = resolve_path(self.directory)
        nodes = find_chain(selected.node).morphs if self.whole_chain else [selected.node]
        morphs = find_morph_nodes(scene, upstream_first=True)
        rendered_morphs = [morph for morph in morphs if morph.node in nodes]
        rendered_handles = [morph.handle for morph in rendered_morphs]
        uids = set().union(*(morph.get_auto_solve_uids() for morph in rendered_morphs))
        auto_solved_morphs = [morph for morph in morphs if morph.tree_uid in uids]
        yield from solve_stale_nodes(auto_solved_morphs, rendered_frames=dict.fromkeys(uids, frames))
        for morph in map(resolve_handle, rendered_handles):
            if message := describe_missing_map(morph.tree):
                raise MorphError(message)
            if message := get_node_state(morph).message:
                self.report({"WARNING"}, f"The node is out of date, and Auto Solve is off. {message}")

        paths = yield from write_sequence(handle, self.whole_chain, directory, name, frames, self.overwrite)
        if stale_frames := find_stale_frames(name, paths):
            self.report({"WARNING"}, describe_stale_frames(stale_frames))
        if self.add_strip:
            edit_scene = add_strip(resolve_handle(handle).scene, paths, frames[0])
            if context.workspace and context.workspace.sequencer_scene is None:
                context.workspace.sequencer_scene = edit_scene
            self.report({"INFO"}, f"Added the frames to the Video Sequencer of the scene {edit_scene.name}.")


CLASSES = (MORPHNODE_OT_render_sequence,)
