"""The commands of the tools that edit the subjects."""

from typing import TYPE_CHECKING

import bpy
from bpy.props import EnumProperty

from .operators import EditorOperator

if TYPE_CHECKING:
    from .state import Editor


class MORPHNODE_OT_clear_subject_edits(EditorOperator, bpy.types.Operator):
    """Remove all that this tool has added, from both images"""

    bl_idname = "morphnode.clear_subject_edits"
    bl_label = "Clear Subject Edits"
    bl_options = {"INTERNAL", "UNDO"}

    collection: EnumProperty(items=[(name, name.capitalize(), "") for name in ("clicks", "strokes", "links")])

    def run_command(self, editor: "Editor") -> bool:
        mask = editor.morph.settings.guides
        if not (mask and editor.preview.content and getattr(mask.morphnode, self.collection)):
            return False
        getattr(editor.edit_guides().properties, self.collection).clear()
        for click in mask.morphnode.clicks:
            click.after_strokes = min(click.after_strokes, len(mask.morphnode.strokes))
        mask.update_tag()
        editor.preview.reload_guides()
        return True


CLASSES = (MORPHNODE_OT_clear_subject_edits,)
