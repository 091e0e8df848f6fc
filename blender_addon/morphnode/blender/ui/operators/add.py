"""The operators that add a Morph node, or a whole shot from files."""

from functools import partial
from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, CollectionProperty, EnumProperty, IntProperty, StringProperty

from ....core.easing import Easing
from ...compositors import get_active_tree
from ...files import resolve_path
from ...jobs.scheduler import schedule_solve
from ...nodes import create_morph_node, find_morph_nodes
from .. import framing
from ..timing_panel import EASING_PROPERTY, FRAMES_PROPERTY, HOLD_PROPERTY
from .stepped import SteppedOperator, Steps
from .timelapse import ALIGN_PROPERTY, MATCH_COLOR_PROPERTY, stabilize_chain, start_stabilizing

FILE_PROPERTY = {
    "subtype": "FILE_PATH",
    "options": {"HIDDEN", "SKIP_SAVE", "PATH_SUPPORTS_BLEND_RELATIVE"},
}
FRAMES_DESCRIPTION = "Frames per transition, with both ends. If it is not changed, movies play to their end"


class MORPHNODE_OT_add_node(bpy.types.Operator):
    """Add a node that morphs one image into another"""

    bl_idname = "morphnode.add_node"
    bl_label = "Morph"
    bl_options = {"UNDO"}

    @classmethod
    def poll(cls, context: Any) -> bool:
        tree = _get_edited_tree(context)
        if tree is None or tree.type != "COMPOSITING" or not tree.is_editable:
            cls.poll_message_set("Create a compositor node tree first")
            return False
        return True

    def execute(self, context: Any) -> set[str]:
        tree = _get_edited_tree(context)
        for node in tree.nodes:
            node.select = False
        tree.nodes.active = create_morph_node(tree, context.scene)
        return {"FINISHED"}

    def invoke(self, context: Any, event: Any) -> set[str]:
        self.execute(context)
        space = context.space_data
        if space and space.type == "NODE_EDITOR" and context.region.type == "WINDOW":
            space.cursor_location_from_region(event.mouse_region_x, event.mouse_region_y)
            space.edit_tree.nodes.active.location = space.cursor_location
            bpy.ops.node.translate_attach_remove_on_cancel("INVOKE_DEFAULT")
        return {"FINISHED"}


class FileBrowserMixin(SteppedOperator):
    """Base of an operator that takes images from a file browser."""

    directory: StringProperty(**FILE_PROPERTY | {"subtype": "DIR_PATH"})
    files: CollectionProperty(type=bpy.types.OperatorFileListElement, options={"HIDDEN", "SKIP_SAVE"})
    filter_image: BoolProperty(default=True, options={"HIDDEN"})
    filter_movie: BoolProperty(default=True, options={"HIDDEN"})
    filter_folder: BoolProperty(default=True, options={"HIDDEN"})

    def invoke(self, context: Any, _event: Any) -> set[str]:
        if getattr(self, "image_a", "") or self.directory:
            return self.execute(context)
        context.window_manager.fileselect_add(self)
        return {"RUNNING_MODAL"}

    def execute(self, context: Any) -> set[str]:
        # The file browser's window closes at once, which would cancel a modal solve.
        return self.run_blocking(context)


class MORPHNODE_OT_add(FileBrowserMixin, bpy.types.Operator):
    """Load two or more images or movies, or a folder of stills, and morph each into the next"""

    bl_idname = "morphnode.add"
    bl_label = "Morph From Files"
    bl_options = {"UNDO"}

    image_a: StringProperty(name="A", **FILE_PROPERTY)
    image_b: StringProperty(name="B", **FILE_PROPERTY)

    frame_start: IntProperty(name="Start", description="The shot's first frame", default=1, min=0)
    frame_end: IntProperty(
        name="End",
        description="The shot's last frame, which a script may give in place of frames",
        min=0,
        options={"HIDDEN", "SKIP_SAVE"},
    )
    frames: IntProperty(**FRAMES_PROPERTY | {"description": FRAMES_DESCRIPTION}, options={"SKIP_SAVE"})
    hold: IntProperty(**HOLD_PROPERTY)
    easing: EnumProperty(**EASING_PROPERTY)
    loop: BoolProperty(name="Loop", description="Morph the last image back into the first")
    reverse: BoolProperty(name="Reverse", description="Take the files from last to first")
    align: BoolProperty(**ALIGN_PROPERTY)
    match_color: BoolProperty(**MATCH_COLOR_PROPERTY)

    def run_steps(self, context: Any) -> Steps:
        from ...jobs.solving import solve_stale_nodes
        from ..shot import set_up_shot

        paths = [resolve_path(name) for name in (self.image_a, self.image_b) if name]
        paths += get_selected_paths(self, default_to_directory=not paths)
        if self.reverse:
            paths.reverse()
        scene = context.scene
        warn = partial(self.report, {"WARNING"})
        frame_count = self.frames if self.properties.is_property_set("frames") else None
        stabilizes = self.align or self.match_color
        nodes = set_up_shot(
            scene,
            paths,
            self.frame_start,
            self.frame_end,
            self.hold,
            self.loop,
            warn,
            frame_count=frame_count,
            easing=Easing[self.easing],
            requires_stills=stabilizes,
        ).morphs
        morphs = [morph for morph in find_morph_nodes(scene) if morph.node in nodes]
        first_morph = next(morph for morph in morphs if morph.node == nodes[0])
        handle, align, match_color = first_morph.handle, self.align, self.match_color
        if not self.options.is_invoke or bpy.app.background:
            yield from (
                stabilize_chain(first_morph, align, match_color) if stabilizes else solve_stale_nodes(morphs)
            )
            return
        frames = first_morph.transition_frames
        scene.frame_current = frames[len(frames) // 2]
        framing.show_backdrop_and_sidebar(scene)

        def before_solve() -> None:
            framing.frame_selected_nodes(bpy.context.scene)
            if stabilizes:
                start_stabilizing(handle, align, match_color)

        schedule_solve(morphs, before_solve)


def get_selected_paths(operator: Any, default_to_directory: bool = True) -> list[Path]:
    """Return the files selected in a file browser or, if there are none, the images in its directory."""
    from ...inputs.image_files import list_images

    directory = resolve_path(operator.directory)
    paths = [directory / file.name for file in operator.files if file.name]
    return paths or (list_images(directory) if default_to_directory and operator.directory else [])


def _get_edited_tree(context: Any) -> Any:
    return getattr(context.space_data, "edit_tree", None) or get_active_tree(context.scene)


CLASSES = (MORPHNODE_OT_add_node, MORPHNODE_OT_add)
