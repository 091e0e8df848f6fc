"""The operators that open and close the editor, and its commands."""

from typing import TYPE_CHECKING, Any

import bpy
from bpy.props import StringProperty

from ...core.errors import MorphError
from ..nodes import require_morph
from ..ownership import require_editable
from ..ui.operators.solve import NODE_PROPERTY
from .double_click import MORPHNODE_OT_discard_double_click, discard_double_click
from .host import close_editor, get_editor, open_editor

if TYPE_CHECKING:
    from .state import Editor


class EditorOperator:
    """A mixin for an operator that works only in the editor."""

    bl_options = {"INTERNAL"}
    report: Any

    @classmethod
    def poll(cls, context: Any) -> bool:
        return get_editor(context) is not None

    def execute(self, context: Any) -> set[str]:
        editor = get_editor(context)
        context.area.tag_redraw()
        try:
            return {"FINISHED" if editor and self.run_command(editor) else "CANCELLED"}
        except MorphError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}

    def run_command(self, editor: "Editor") -> bool:
        """Return whether the command had an effect. It may raise `MorphError`."""
        raise NotImplementedError


class MORPHNODE_OT_edit(bpy.types.Operator):
    """See A, the result and B together, and correct the match with guides"""

    bl_idname = "morphnode.edit"
    bl_label = "Morph Editor"

    node: StringProperty(**NODE_PROPERTY)

    def execute(self, context: Any) -> set[str]:
        from ..invalidation.state import validate_inputs

        try:
            morph = require_morph(context, self.node)
            require_editable(morph.tree)
            validate_inputs(morph, morph.solved_frames[:1])
        except MorphError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        if bpy.app.background or context.window is None:
            self.report({"WARNING"}, "The Morph editor needs a window.")
            return {"CANCELLED"}
        window, is_open = context.window, get_editor(context) is not None
        open_editor(context, morph)
        if not is_open:
            discard_double_click(window)
        return {"FINISHED"}


class MORPHNODE_OT_leave_editor(EditorOperator, bpy.types.Operator):
    """Close the Morph editor and restore the previous layout"""

    bl_idname = "morphnode.leave_editor"
    bl_label = "Back"

    def run_command(self, editor: "Editor") -> bool:
        window = bpy.context.window

        def leave_editor() -> None:
            close_editor()
            discard_double_click(window)

        # Restoring the layout frees this area, which Blender reads again while it handles the event.
        bpy.app.timers.register(leave_editor)
        return True


class MORPHNODE_OT_play(EditorOperator, bpy.types.Operator):
    """Play the morph in a loop, or stop"""

    bl_idname = "morphnode.play"
    bl_label = "Play"

    def run_command(self, editor: "Editor") -> bool:
        editor.is_playing = not editor.is_playing
        return True


class MORPHNODE_OT_view_all(EditorOperator, bpy.types.Operator):
    """Fit A, the result and B in their panes"""

    bl_idname = "morphnode.view_all"
    bl_label = "View All"

    def run_command(self, editor: "Editor") -> bool:
        from .panes import View

        editor.view = View()
        return True


class MORPHNODE_OT_delete_pair(EditorOperator, bpy.types.Operator):
    """Delete the selected guide from both images"""

    bl_idname = "morphnode.delete_pair"
    bl_label = "Delete Guide"
    bl_options = {"INTERNAL", "UNDO"}

    def run_command(self, editor: "Editor") -> bool:
        if (index := editor.selected_index) is None:
            return False
        editor.edit_guides().remove_pair(index)
        editor.pending_side = None
        editor.preview.reload_guides()
        return True


class MORPHNODE_OT_mute_pair(EditorOperator, bpy.types.Operator):
    """Turn the selected guide off or on"""

    bl_idname = "morphnode.mute_pair"
    bl_label = "Mute Guide"
    bl_options = {"INTERNAL", "UNDO"}

    def run_command(self, editor: "Editor") -> bool:
        if (index := editor.selected_index) is None:
            return False
        pair = editor.edit_guides().properties.pairs[index]
        pair.muted = not pair.muted
        return True


class MORPHNODE_OT_clear_corrections(EditorOperator, bpy.types.Operator):
    """Remove the selected guide's corrections on other frames"""

    bl_idname = "morphnode.clear_corrections"
    bl_label = "Clear Keys"
    bl_options = {"INTERNAL", "UNDO"}

    def run_command(self, editor: "Editor") -> bool:
        if (index := editor.selected_index) is None:
            return False
        editor.edit_guides().properties.pairs[index].corrections.clear()
        return True


class MORPHNODE_OT_set_option(EditorOperator, bpy.types.Operator):
    """Choose a tool, or turn an overlay on or off"""

    bl_idname = "morphnode.set_option"
    bl_label = "Set Option"

    option: StringProperty(description="A tool's identifier, in upper case, or an overlay's property name")

    def run_command(self, editor: "Editor") -> bool:
        options = bpy.context.window_manager.morphnode
        if self.option.isupper():
            options.tool = self.option
        else:
            setattr(options, self.option, not getattr(options, self.option))
        return True


class MORPHNODE_OT_tool_key(EditorOperator, bpy.types.Operator):
    """Pass a key to the tool"""

    bl_idname = "morphnode.tool_key"
    bl_label = "Tool Key"

    def invoke(self, context: Any, event: Any) -> set[str]:
        if not ((editor := get_editor(context)) and editor.tool.press_key(event)):
            return {"PASS_THROUGH"}
        context.area.tag_redraw()
        return {"FINISHED"}


CLASSES = (
    MORPHNODE_OT_discard_double_click,
    MORPHNODE_OT_tool_key,
    MORPHNODE_OT_set_option,
    MORPHNODE_OT_edit,
    MORPHNODE_OT_leave_editor,
    MORPHNODE_OT_play,
    MORPHNODE_OT_view_all,
    MORPHNODE_OT_delete_pair,
    MORPHNODE_OT_mute_pair,
    MORPHNODE_OT_clear_corrections,
)
