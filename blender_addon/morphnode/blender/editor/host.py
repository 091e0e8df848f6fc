"""Opens the editor in a maximized area, runs its timer, and restores the area when it closes."""

import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import bpy
from bpy.app.handlers import persistent

from ...core.errors import MorphError
from .. import nodes
from ..jobs.scheduler import scheduler_state
from ..nodes import MorphNode
from ..ownership import is_rendering
from ..ui.framing import activate_sidebar_tab, get_region
from .tools import create_tool

if TYPE_CHECKING:
    from .preview import Preview
    from .state import Editor

# A custom property of the maximized screen, so that a file saved with the editor open is restored on load.
SAVED_LAYOUT_KEY = "morphnode_before"
SPACE_SETTINGS = {
    "ui_mode": "VIEW",
    "show_region_ui": True,
    "show_region_toolbar": False,
    "show_region_header": True,
    "show_region_tool_header": False,
    "show_gizmo": False,
}
BUSY_TICK_SECONDS = 0.002
IDLE_TICK_SECONDS = 0.03


@dataclass
class EditorSession:
    editor: "Editor"
    space_address: int
    saved_layout: dict[str, Any]
    draw_handler: Any
    is_tab_active: bool = False
    frame_before_undo: int | None = None


@dataclass
class HostState:
    session: EditorSession | None = None
    # Previews of closed editors, whose scratch scene a render job may still be reading.
    closing_previews: list["Preview"] = field(default_factory=list)


host_state = HostState()


def get_editor(context: Any) -> "Editor | None":
    """Return the editor if it is open in the context's space."""
    session = host_state.session
    if session and context.space_data and context.space_data.as_pointer() == session.space_address:
        return session.editor
    return None


def open_editor(context: Any, morph: MorphNode) -> None:
    """Open the editor on `morph`, or switch an open editor to it."""
    from .state import Editor

    editor = Editor(morph, create_tool)
    nodes.edited_handles[:] = [morph.handle]
    if session := host_state.session:
        _close_preview(session.editor.preview)
        session.editor = editor
    else:
        space, saved_layout = _take_over_area(context, morph.scene)
        draw_handler = bpy.types.SpaceImageEditor.draw_handler_add(_draw_session, (), "WINDOW", "POST_PIXEL")
        host_state.session = EditorSession(editor, space.as_pointer(), saved_layout, draw_handler)
        bpy.app.timers.register(_advance_session)
    if morph.scene.frame_current not in morph.transition_frames[1:-1] and editor.frames:
        editor.playhead = 0.5


def advance_before_redraw() -> None:
    """Run the editor's next tick before Blender redraws, so that one redraw shows an edit and its result."""
    if bpy.app.timers.is_registered(_advance_session):
        bpy.app.timers.unregister(_advance_session)
        bpy.app.timers.register(_advance_session)


def close_editor() -> None:
    if session := host_state.session:
        location = _find_area(session)
        _end_session()
        if location:
            _restore_area(*location, session.saved_layout)


@persistent
def _end_session(*_: Any) -> None:
    if session := host_state.session:
        host_state.session = None
        _close_preview(session.editor.preview)
        bpy.types.SpaceImageEditor.draw_handler_remove(session.draw_handler, "WINDOW")
        nodes.edited_handles.clear()
        scheduler_state.debounce_deadline = 0.0


def _close_preview(preview: "Preview") -> None:
    host_state.closing_previews.append(preview)
    if _release_previews() is not None:
        bpy.app.timers.register(_release_previews, persistent=True)


def _release_previews() -> float | None:
    """Close `closing_previews`, or return the seconds after which to try again."""
    if bpy.app.is_job_running("RENDER"):
        return IDLE_TICK_SECONDS
    while host_state.closing_previews:
        host_state.closing_previews.pop().close()
    return None


def _take_over_area(context: Any, scene: Any) -> tuple[Any, dict[str, Any]]:
    """Maximize an area as an empty Image editor. Return its space, and the layout for `_restore_area`."""
    window = context.window
    if window.screen.is_animation_playing:  # which would suspend every solve
        bpy.ops.screen.animation_cancel(restore_frame=False)
    area = context.area
    if not area or area.type in ("TOPBAR", "STATUSBAR"):
        area = max(window.screen.areas, key=lambda area: area.width * area.height)
    # These keys are stored in .blend files.
    saved_layout = {
        "frame": scene.frame_current,
        "scene": scene.name,
        "ui_type": area.ui_type,
        "maximised": window.screen.show_fullscreen,
    }
    if not window.screen.show_fullscreen:
        with context.temp_override(area=area):
            bpy.ops.screen.screen_full_area()
        (area,) = window.screen.areas
    area.ui_type = "IMAGE_EDITOR"
    space = area.spaces.active
    saved_layout["space"] = {name: getattr(space, name) for name in SPACE_SETTINGS}
    saved_layout["image"] = space.image.name if space.image else ""
    window.screen[SAVED_LAYOUT_KEY] = saved_layout
    space.image = None
    _apply_space_settings(window, area, SPACE_SETTINGS)
    return space, saved_layout


def _restore_area(window: Any, area: Any, saved_layout: dict[str, Any]) -> None:
    if area.type == "IMAGE_EDITOR":
        area.spaces.active.image = bpy.data.images.get(saved_layout["image"])
        _apply_space_settings(window, area, saved_layout["space"])
        area.ui_type = saved_layout["ui_type"]
    if scene := bpy.data.scenes.get(saved_layout["scene"]):
        scene.frame_current = saved_layout["frame"]
    if window.screen.pop(SAVED_LAYOUT_KEY, None) and not saved_layout["maximised"]:
        with bpy.context.temp_override(window=window, area=area):
            bpy.ops.screen.back_to_previous()


def _apply_space_settings(window: Any, area: Any, settings: dict[str, Any]) -> None:
    space = area.spaces.active
    with bpy.context.temp_override(window=window, area=area):
        for name, value in settings.items():
            # Setting `show_region_header` to its current value would show the tool header too.
            if getattr(space, name) != value:
                setattr(space, name, value)


def _find_area(session: EditorSession) -> tuple[Any, Any] | None:
    """Return the editor's window and area, or None while another workspace is active."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            if any(space.as_pointer() == session.space_address for space in area.spaces):
                return window, area
    return None


def _draw_session() -> None:
    from .drawing import draw_editor

    if editor := get_editor(bpy.context):
        with suppress(MorphError):  # the node is gone, and the next tick closes the editor
            draw_editor(editor, bpy.context)


def _advance_session() -> float | None:
    if not (session := host_state.session):
        return None
    if is_rendering() or not (location := _find_area(session)):
        return IDLE_TICK_SECONDS
    window, area = location
    editor = session.editor
    try:
        # The user has left through Blender's own Back to Previous, or the area's type menu.
        if SAVED_LAYOUT_KEY not in window.screen or area.type != "IMAGE_EDITOR":
            close_editor()
            return None
        with bpy.context.temp_override(window=window):
            session.is_tab_active = session.is_tab_active or activate_sidebar_tab(area)
            has_stepped = editor.advance_playback()
            if editor.preview.advance_work() | editor.tool.advance_work() | has_stepped:
                get_region(area, "WINDOW").tag_redraw()
    except Exception as error:
        if not isinstance(error, MorphError):
            traceback.print_exc()
        close_editor()
        return None
    return BUSY_TICK_SECONDS if editor.preview.is_busy or editor.is_playing else IDLE_TICK_SECONDS


@persistent
def _prepare_undo(*_: Any) -> None:
    """A suspended update holds references that the undo frees. Blender has already stopped any render job."""
    _release_previews()
    if session := host_state.session:
        session.editor.preview.invalidate_solution()
        with suppress(MorphError):
            session.frame_before_undo = session.editor.morph.scene.frame_current


@persistent
def _restore_frame(*_: Any) -> None:
    """An undo step holds the scene's frame, which may lie outside the transition that is being edited."""
    if (session := host_state.session) and session.frame_before_undo is not None:
        with suppress(MorphError):  # the node is gone, and the next tick closes the editor
            session.editor.morph.scene.frame_current = session.frame_before_undo


@persistent
def _restore_saved_layouts(*_: Any) -> None:
    def restore_windows() -> None:
        for window in bpy.context.window_manager.windows:
            if saved_layout := window.screen.get(SAVED_LAYOUT_KEY):
                _restore_area(window, window.screen.areas[0], saved_layout.to_dict())

    if not bpy.app.background:
        bpy.app.timers.register(restore_windows)


HANDLERS = {
    "load_pre": _end_session,
    "load_post": _restore_saved_layouts,
    "undo_pre": _prepare_undo,
    "redo_pre": _prepare_undo,
    "undo_post": _restore_frame,
    "redo_post": _restore_frame,
}
