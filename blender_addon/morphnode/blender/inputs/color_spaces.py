"""The names that the OpenColorIO config in use gives to sRGB and to the view without tone mapping."""

from typing import Any

import bpy

# Blender's own config, then the ACES configs from the newest to the oldest.
SRGB_NAMES = ("sRGB", "sRGB Encoded Rec.709 (sRGB)", "sRGB - Texture", "Utility - sRGB - Texture")
SRGB_DISPLAY_NAMES = ("sRGB", "sRGB - Display")
STANDARD_VIEW_NAMES = ("Standard", "Un-tone-mapped")
DEFAULT_VIEW_NAME = "AgX"


def is_blender_config() -> bool:
    """Return whether the config has Blender's own name for sRGB, and so its rules for reading files."""
    color_spaces = bpy.types.ColorManagedInputColorspaceSettings.bl_rna.properties["name"].enum_items
    return SRGB_NAMES[0] in color_spaces


def assign_srgb_color_space(color_space_settings: Any) -> bool:
    """Mark an image or a strip as sRGB, and return whether the config has that space.

    ACES 1.3 configs would read a PNG or a JPEG as ACEScct.
    """
    return _assign_first_available(color_space_settings, "name", SRGB_NAMES)


def assign_srgb_display(display_settings: Any) -> bool:
    """Select the sRGB display, and return whether the config has one."""
    return _assign_first_available(display_settings, "display_device", SRGB_DISPLAY_NAMES)


def assign_standard_view(view_settings: Any) -> bool:
    """Select the view that shows display-referred colors unchanged, and return whether the config has one."""
    return _assign_first_available(view_settings, "view_transform", STANDARD_VIEW_NAMES)


def has_default_view(view_settings: Any) -> bool:
    """Return whether the view is AgX, or the config has no AgX and substitutes its own tone mapping."""
    has_agx = _is_available(view_settings, "view_transform", DEFAULT_VIEW_NAME)
    return view_settings.view_transform == DEFAULT_VIEW_NAME or not has_agx


def _assign_first_available(owner: Any, property_name: str, candidates: tuple[str, ...]) -> bool:
    name = next((name for name in candidates if _is_available(owner, property_name, name)), None)
    if name and getattr(owner, property_name) != name:
        setattr(owner, property_name, name)
    return name is not None


def _is_available(owner: Any, property_name: str, item_name: str) -> bool:
    """These enums are dynamic, so `enum_items` does not list them."""
    return bool(bpy.types.UILayout.enum_item_name(owner, property_name, item_name))
