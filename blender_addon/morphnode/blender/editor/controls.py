"""The editor's header and sidebar."""

from typing import Any

import bpy

from ..chain import find_chain
from ..nodes import get_active_morph
from ..titles import STALE_SUFFIX
from ..ui.framing import TAB
from ..ui.panel import MATCH_SETTINGS, draw_section, draw_settings
from ..ui.status import draw_details, draw_headline
from .host import get_editor
from .options import get_pair_color
from .tools import TOOL_GROUPS, TOOLS

# In pixels at a UI scale of 1: a tool's button with its label, and all else in the header.
TOOL_WIDTH = 76
FIXED_HEADER_WIDTH = 580


def draw_header(header: Any, context: Any, builtin_draw: Any) -> None:
    if not ((editor := get_editor(context)) and (morph := get_active_morph(context))):
        builtin_draw(header, context)
        return
    layout = header.layout
    options = context.window_manager.morphnode
    layout.operator("morphnode.leave_editor", icon="BACK")
    header_width = context.region.width / context.preferences.system.ui_scale
    has_labels = header_width > FIXED_HEADER_WIDTH + TOOL_WIDTH * len(TOOLS)
    for group in TOOL_GROUPS:
        row = layout.row(align=True)
        for entry in group:
            row.prop_enum(options, "tool", entry.identifier, text=entry.label if has_labels else "")
    layout.separator()
    layout.operator("morphnode.play", text="", icon="PAUSE" if editor.is_playing else "PLAY")
    layout.separator()
    # The buttons precede the node's name, so that they stay under the pointer when it changes.
    _draw_chain_buttons(layout.row(align=True), morph.node)
    layout.label(text=morph.node.label.removesuffix(STALE_SUFFIX) or morph.node.name, translate=False)
    layout.separator_spacer()
    row = layout.row(align=True)
    for name in ("onion", "unsure", "outline"):
        row.prop(options, name, toggle=True)
    row = layout.row(align=True)
    row.prop(options, "large_sources", text="", icon="SPLIT_VERTICAL")
    row.operator("morphnode.view_all", text="", icon="ZOOM_ALL")


def _draw_chain_buttons(row: Any, node: Any) -> None:
    """Draw the buttons that switch to the previous and the next node of a chain."""
    nodes = find_chain(node).morphs
    if len(nodes) > 1:
        for step, icon in ((-1, "TRIA_LEFT"), (1, "TRIA_RIGHT")):
            neighbor = nodes[(nodes.index(node) + step) % len(nodes)]
            row.operator("morphnode.edit", text="", icon=icon).node = neighbor.name


class MORPHNODE_UL_pairs(bpy.types.UIList):
    def draw_item(
        self, context: Any, layout: Any, _data: Any, pair: Any, _icon: int, _owner: Any, _name: str
    ) -> None:
        row = layout.row(align=True)
        row.template_node_socket(color=(*get_pair_color(pair.number), 1))
        number_cell = row.row()
        number_cell.ui_units_x = 1.4
        number_cell.label(text=str(pair.number))
        editor = get_editor(context)
        kind_names = {shown.number: shown.kind_name for shown in editor.pairs} if editor else {}
        placeholder = kind_names.get(pair.number, "Unnamed") + ", rigid" * pair.rigid
        row.prop(pair, "name", text="", emboss=False, placeholder=placeholder)
        if pair.locked:
            row.label(icon="LOCKED")
        row.prop(pair, "muted", text="", emboss=False, icon="HIDE_ON" if pair.muted else "HIDE_OFF")


class MORPHNODE_PT_editor(bpy.types.Panel):
    bl_space_type = "IMAGE_EDITOR"
    bl_region_type = "UI"
    bl_category = TAB
    bl_label = "Morph Editor"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return get_editor(context) is not None

    def draw(self, context: Any) -> None:
        if not ((editor := get_editor(context)) and (morph := get_active_morph(context))):
            return
        layout = self.layout
        node_name = morph.node.name
        draw_headline(layout, morph)
        editor.tool.draw_sidebar(layout, context, morph)
        row = layout.row(align=True)
        row.operator("morphnode.import_guides", text="Import", icon="IMPORT").node = node_name
        row.operator("morphnode.export_guides", text="Export", icon="EXPORT").node = node_name
        if section := draw_section(layout, "Match"):
            draw_settings(section, morph, (*MATCH_SETTINGS, "extrapolate", "automatic"))
            section.operator("morphnode.solve", icon="PLAY").node = node_name
        draw_details(layout, context, morph)


CLASSES = (MORPHNODE_UL_pairs, MORPHNODE_PT_editor)
