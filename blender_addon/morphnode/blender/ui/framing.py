"""Bringing a new morph into view: its image in the backdrop, and its nodes beside that."""

from typing import Any

import bpy

TAB = "Morph"
# Fractions: of the region that the backdrop gets, and of an area that its content fills.
BACKDROP_FRACTION = 0.6
FILL_FRACTION = 0.94
# In node units: space for the tree's breadcrumbs, which are drawn over the nodes.
BREADCRUMB_HEIGHT = 60


def activate_sidebar_tab(area: Any) -> bool:
    """Return False if the tab does not exist yet: a sidebar has no tabs until it has been drawn."""
    sidebar = get_region(area, "UI")
    try:
        sidebar.active_panel_category = TAB
    except (AttributeError, TypeError):
        return False
    sidebar.tag_redraw()
    return True


def get_region(area: Any, region_type: str) -> Any:
    return next(region for region in area.regions if region.type == region_type)


def get_uncovered_size(area: Any) -> tuple[int, int]:
    """Return the main region's size in pixels, less what the sidebar covers."""
    region = get_region(area, "WINDOW")
    sidebar = get_region(area, "UI")
    return min(region.width, sidebar.x - region.x) if sidebar.width > 1 else region.width, region.height


def list_compositor_areas(scene: Any) -> list[tuple[Any, Any]]:
    """Return each (window, area) that shows the compositor of `scene`."""
    return [
        (window, area)
        for window in bpy.context.window_manager.windows
        if window.scene == scene
        for area in window.screen.areas
        if area.ui_type == "CompositorNodeTree"
    ]


def show_backdrop_and_sidebar(scene: Any) -> None:
    for window, area in list_compositor_areas(scene):
        space = area.spaces.active
        with bpy.context.temp_override(window=window, area=area):
            space.show_backdrop = space.show_region_ui = True
            space.show_region_asset_shelf = False


def frame_selected_nodes(scene: Any) -> None:
    """Fit the backdrop and the selected nodes side by side. Nodes have no size until they have been drawn."""

    def compute_zoom(size: tuple[float, float]) -> float:
        return min(size[0] / scene.render.resolution_x, size[1] / scene.render.resolution_y)

    for window, area in list_compositor_areas(scene):
        activate_sidebar_tab(area)
        space = area.spaces.active
        region = get_region(area, "WINDOW")
        width, height = get_uncovered_size(area)
        # The backdrop goes above the nodes or to their right, wherever it is larger.
        size_above = width, height * BACKDROP_FRACTION
        size_beside = width * BACKDROP_FRACTION, height
        backdrop_size = max(size_above, size_beside, key=compute_zoom)
        backdrop_width, backdrop_height = backdrop_size
        space.backdrop_zoom = FILL_FRACTION * compute_zoom(backdrop_size)
        space.backdrop_offset = width - (backdrop_width + region.width) / 2, (height - backdrop_height) / 2
        is_above = backdrop_size is size_above
        remaining_size = (width, height - backdrop_height) if is_above else (width - backdrop_width, height)
        if nodes := [node for node in getattr(space.edit_tree, "nodes", ()) if node.select]:
            with bpy.context.temp_override(window=window, area=area, region=region):
                _zoom_to_nodes(nodes, region, remaining_size)


def _zoom_to_nodes(nodes: list[Any], region: Any, size: tuple[float, float]) -> None:
    """Fit `nodes` in a rectangle of `size` pixels at the lower left of `region`."""
    ui_scale = bpy.context.preferences.system.ui_scale
    left = min(node.location.x for node in nodes) * ui_scale
    top = (max(node.location.y for node in nodes) + BREADCRUMB_HEIGHT) * ui_scale
    right = max(node.location.x * ui_scale + node.dimensions.x for node in nodes)
    bottom = min(node.location.y * ui_scale - node.dimensions.y for node in nodes)
    zoom = min(FILL_FRACTION * size[0] / (right - left), FILL_FRACTION * size[1] / (top - bottom), 1)
    view_left = (left + right - size[0] / zoom) / 2
    view_bottom = (bottom + top - size[1] / zoom) / 2
    for _ in range(2):  # Blender limits the zoom, so the first call may fall short
        xmin, ymin = region.view2d.view_to_region(view_left, view_bottom, clip=False)
        xmax, ymax = region.view2d.view_to_region(
            view_left + region.width / zoom, view_bottom + region.height / zoom, clip=False
        )
        bpy.ops.view2d.zoom_border(xmin=xmin, xmax=xmax, ymin=ymin, ymax=ymax, wait_for_input=False)
