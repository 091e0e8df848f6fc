"""The sidebar panels and the Add menus' entries."""

from typing import Any

import bpy

from ..chain import find_chain
from ..nodes import MorphNode, get_active_morph, get_active_transition, get_source_socket
from ..storage.preferences import get_preferences
from ..strips import HAS_TRANSITIONS
from ..titles import get_source_name
from .blend_panel import describe_invalid_weights, draw_weights
from .framing import TAB
from .status import draw_details, draw_headline, draw_paragraph
from .timing_panel import draw_timing

MATCH_SETTINGS = ("chosen_strategy", "layers", "mirror_b", "stiffness", "mix", "even_pace", "follow")


class _SidebarPanel:
    bl_region_type = "UI"
    bl_category = TAB
    bl_label = "Morph"
    layout: Any


class MORPHNODE_PT_node(_SidebarPanel, bpy.types.Panel):
    bl_space_type = "NODE_EDITOR"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return context.space_data.tree_type == "CompositorNodeTree"

    def draw(self, context: Any) -> None:
        layout = self.layout
        morph = get_active_morph(context)
        if morph is None:
            layout.label(text="Select a Morph node, or add one.")
            draw_add_entries(layout)
            return
        if morph.is_blend:
            _draw_blend(layout, context, morph)
            return
        _draw_solve_controls(layout, morph)
        if not morph.strip:
            layout.operator("morphnode.render_sequence", icon="SEQUENCE").node = morph.node.name
            if body := draw_section(layout, "Pictures"):
                _draw_chain_images(body, morph)
        if body := draw_section(layout, "Timing"):
            draw_timing(body, morph)
        if body := draw_section(layout, "Match"):
            draw_settings(body, morph, MATCH_SETTINGS)
        # A transition's strips place their own images.
        if not morph.strip and (body := draw_section(layout, "Crop", closed=True)):
            draw_crop_settings(body, morph)
        if body := draw_section(layout, "Set-up", closed=True):
            draw_settings(body, morph, ("size", "fit", "scaling", "exact_masks", "guides"))
            body.prop(morph.settings, "model", placeholder="Bundled")
            _draw_preview_quality(body, morph)
        draw_details(layout, context, morph)


class _TransitionPanel:
    bl_label = "Morph"

    @classmethod
    def poll(cls, context: Any) -> bool:
        return get_active_transition(context) is not None


class MORPHNODE_PT_transition(_TransitionPanel, _SidebarPanel, bpy.types.Panel):
    bl_space_type = "SEQUENCE_EDITOR"

    def draw(self, context: Any) -> None:
        _draw_transition(self.layout, context)


class MORPHNODE_PT_strip(_TransitionPanel, bpy.types.Panel):
    bl_space_type = "PROPERTIES"
    bl_region_type = "WINDOW"
    bl_context = "strip"
    # Blender sorts panels that have no header above all others. `bl_order` cannot precede a stock panel.
    bl_options = {"HIDE_HEADER"}

    def draw(self, context: Any) -> None:
        if body := draw_section(self.layout, self.bl_label):
            _draw_transition(body, context)


def draw_section(layout: Any, title: str, closed: bool = False) -> Any:
    """Draw a collapsible section's header. Return its column, or None while it is collapsed."""
    header, body = layout.panel(f"morphnode {title}", default_closed=closed)
    header.label(text=title)
    return body and body.column()


def draw_settings(column: Any, morph: MorphNode, names: tuple[str, ...]) -> None:
    column.use_property_split = True
    column.use_property_decorate = False
    for name in names:
        column.prop(morph.settings, name)


def draw_crop_settings(column: Any, morph: MorphNode) -> None:
    for side in "ab":
        window_column = column.column()
        window_column.active = morph.settings.fit == "FILL"
        draw_settings(
            window_column, morph, tuple(f"{name}_{side}" for name in ("auto_crop", "crop", "zoom", "roll"))
        )
        draw_settings(column, morph, (f"gain_{side}",))


def draw_add_menu(menu: Any, context: Any) -> None:
    if context.space_data.tree_type == "CompositorNodeTree":
        menu.layout.separator()
        draw_add_entries(menu.layout)


def draw_add_entries(layout: Any) -> None:
    layout.operator_context = "INVOKE_REGION_WIN"
    layout.operator("morphnode.add", text="Morph From Files...", icon="FILE_IMAGE")
    layout.operator("morphnode.add_node", text="Morph Node", icon="MOD_WARP")
    layout.operator("morphnode.add_blend", text="Morph Blend...", icon="COMMUNITY")


def draw_transition_menu(menu: Any, _context: Any) -> None:
    menu.layout.operator_context = "INVOKE_REGION_WIN"
    menu.layout.operator(
        "morphnode.add_transition", text="Morph" if HAS_TRANSITIONS else "Morph (needs Blender 5.2)"
    )


def _draw_preview_quality(column: Any, morph: MorphNode) -> None:
    if not morph.strip and (preferences := get_preferences()):
        column.prop(preferences, "preview_quality")


def _draw_blend(layout: Any, context: Any, morph: MorphNode) -> None:
    draw_headline(layout, morph)
    layout.operator("morphnode.solve", icon="PLAY").node = morph.node.name
    layout.prop(morph.settings, "automatic")
    if body := draw_section(layout, "Weights"):
        draw_weights(body, morph)
    if body := draw_section(layout, "Match"):
        draw_settings(body, morph, ("stiffness", "mix", "allow_moving_inputs"))
    if body := draw_section(layout, "Set-up", closed=True):
        draw_settings(body, morph, ("size", "fit", "scaling"))
        body.prop(morph.settings, "model", placeholder="Bundled")
        _draw_preview_quality(body, morph)
    draw_paragraph(layout.column(align=True), context, describe_invalid_weights(morph), "ERROR")
    draw_details(layout, context, morph)


def _draw_transition(layout: Any, context: Any) -> None:
    if morph := get_active_transition(context):
        _draw_solve_controls(layout, morph)
        draw_settings(layout.column(), morph, MATCH_SETTINGS)
        draw_details(layout, context, morph)


def _draw_solve_controls(layout: Any, morph: MorphNode) -> None:
    name = morph.node.name
    editor_row = layout.row()
    editor_row.scale_y = 1.5
    editor_row.operator("morphnode.edit", icon="MOD_WARP").node = name
    draw_headline(layout, morph)
    row = layout.row(align=True)
    row.operator("morphnode.solve", icon="PLAY").node = name
    if not morph.strip:
        row.operator("morphnode.solve_range", icon="RENDER_ANIMATION").node = name
    layout.prop(morph.settings, "automatic")


def _draw_chain_images(column: Any, morph: MorphNode) -> None:
    nodes = find_chain(morph.node).morphs
    name = morph.node.name
    sockets = [node.inputs["A"] for node in nodes]
    if len(nodes) == 1 or get_source_socket(nodes[-1].inputs["B"]) != get_source_socket(sockets[0]):
        sockets.append(nodes[-1].inputs["B"])
    for index, socket in enumerate(sockets):
        row = column.row(align=True)
        row.label(text=get_source_name(morph, socket), icon="IMAGE_DATA", translate=False)
        for icon, target_index in (("TRIA_UP", index - 1), ("TRIA_DOWN", index + 1)):
            cell = row.row(align=True)
            cell.enabled = 0 <= target_index < len(sockets)
            button = cell.operator("morphnode.move_picture", text="", icon=icon)
            button.node = name
            button.index = index
            button.to = target_index
        cell = row.row(align=True)
        cell.enabled = len(sockets) > 2
        button = cell.operator("morphnode.remove_picture", text="", icon="X")
        button.node = name
        button.index = index
    column.operator("morphnode.add_pictures", icon="ADD").node = name
    row = column.row(align=True)
    for text, option in (("Align", "align"), ("Match Color", "match_color")):
        button = row.operator("morphnode.stabilize_chain", text=text)
        button.node = name
        setattr(button, option, True)


CLASSES = (MORPHNODE_PT_node, MORPHNODE_PT_transition, MORPHNODE_PT_strip)
