"""The editor's commands for shapes and regions."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import EnumProperty

from ...core.errors import MorphError
from .operators import EditorOperator

if TYPE_CHECKING:
    from .state import Editor


class MORPHNODE_OT_confirm_edit(EditorOperator, bpy.types.Operator):
    """Finish the polyline that is being drawn"""

    bl_idname = "morphnode.confirm_edit"
    bl_label = "Edit Guides"
    bl_options = {"INTERNAL", "UNDO"}

    def run_command(self, editor: "Editor") -> bool:
        has_changed = editor.tool.confirm_edit()
        editor.preview.reload_guides()
        return has_changed


class MORPHNODE_OT_toggle_region(EditorOperator, bpy.types.Operator):
    """Hold the inside of the selected guide rigid or lock it, or release it"""

    bl_idname = "morphnode.toggle_region"
    bl_label = "Toggle Region"
    bl_options = {"INTERNAL", "UNDO"}

    state: EnumProperty(items=[("rigid", "Rigid", ""), ("locked", "Locked", "")])

    def run_command(self, editor: "Editor") -> bool:
        index = editor.selected_index
        if index is None or not editor.pairs[index].is_region:
            raise MorphError(f"Select an ellipse or a closed guide first: only a region can be {self.state}.")
        pair = editor.edit_guides().properties.pairs[index]
        setattr(pair, self.state, not getattr(pair, self.state))
        editor.preview.reload_guides()
        return True


CLASSES = (MORPHNODE_OT_confirm_edit, MORPHNODE_OT_toggle_region)
