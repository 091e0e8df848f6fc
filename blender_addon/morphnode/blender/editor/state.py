"""The state of the open editor: its node, its view, its time and the gesture in progress."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import bpy

from ...core.placement import Placement
from ...core.sampling import Array
from ...frame.extrapolation import get_time_range
from ...guides.types import Side
from ..guides.edits import GuideEditor
from ..guides.reading import SplinePair
from ..nodes import MorphNode, NodeHandle, get_fcurves, get_keyframe_curve, resolve_handle
from ..sync.placements import get_placement
from ..ui.framing import get_uncovered_size
from .cropping import CropView
from .panes import Box, Layout, Pane, View, lay_out_editor
from .preview import Preview
from .textures import DisplaySettings, PaneTextures

# The length of the playback of a Time that is neither keyed nor linked.
UNKEYED_FRAME_COUNT = 48


class PendingSide(NamedTuple):
    """The side of a new pair that the match has placed, and that the next click there corrects."""

    pair_number: int
    side: Side


class Editor:
    """Holds no reference to Blender's data, so it stays valid across undo.

    `create_tool` returns the `tools.base.Tool` for an identifier. Tools import this module, not the reverse.
    """

    def __init__(self, morph: MorphNode, create_tool: Callable[[str, "Editor"], Any]) -> None:
        self.handle: NodeHandle = morph.handle
        self.preview = Preview(morph.handle)
        self.textures = PaneTextures()
        self.view = View()
        self.pending_side: PendingSide | None = None
        # The index of a pair that is being dragged and its new shape, which the mask does not have yet.
        self.dragged_pair: tuple[int, SplinePair] | None = None
        # The side and the canvas points of a curve that is being drawn.
        self.stroke: tuple[Side, list[Array]] | None = None
        # The side and the placement of a crop that is being dragged, which the node does not have yet.
        self.dragged_crop: tuple[Side, Placement] | None = None
        self._unkeyed_time: float = morph.node.inputs["Time"].default_value
        # During playback, the `time.monotonic()` at which the next frame is due.
        self._next_frame_time: float | None = None
        self.tool_identifier = ""
        self.previous_tool_identifier = ""
        self._create_tool = create_tool
        self._tool: Any = None

    @property
    def tool(self) -> Any:
        """The active tool. Choosing another one discards its state, and any pending side."""
        identifier = bpy.context.window_manager.morphnode.tool
        if identifier != self.tool_identifier:
            self.previous_tool_identifier = self.tool_identifier
            self.tool_identifier = identifier
            self.pending_side = None
            self._tool = self._create_tool(identifier, self)
        return self._tool

    @property
    def morph(self) -> MorphNode:
        return resolve_handle(self.handle)

    @property
    def selected_index(self) -> int | None:
        mask = self.morph.settings.guides
        if mask and 0 <= mask.morphnode.selected < len(self.preview.guides.pairs):
            return mask.morphnode.selected
        return None

    @property
    def pairs(self) -> list[SplinePair]:
        """The pairs as they are drawn, including the one that is being dragged."""
        pairs = list(self.preview.guides.pairs)
        if self.dragged_pair:
            index, pair = self.dragged_pair
            pairs[index : index + 1] = [pair]
        return pairs

    @property
    def frames(self) -> range | None:
        """The scene frames that the time bar spans, or None if it sets only the preview's own time."""
        morph = self.morph
        socket = morph.node.inputs["Time"]
        is_animated = socket.is_linked or socket.path_from_id("default_value") in get_fcurves(socket.id_data)
        if is_animated or self.preview.has_moving_inputs:
            return morph.transition_frames or morph.current_frame_range
        return None

    @property
    def playhead(self) -> float:
        """The position along the time bar, from 0 to 1."""
        frames = self.frames
        if frames is None:
            min_time, max_time = self._time_range
            return (self.morph_time - min_time) / (max_time - min_time)
        return _clamp_fraction((self.morph.scene.frame_current - frames[0]) / max(len(frames) - 1, 1))

    @playhead.setter
    def playhead(self, fraction: float) -> None:
        frames = self.frames
        if frames is None:
            min_time, max_time = self._time_range
            self._unkeyed_time = min_time + _clamp_fraction(fraction) * (max_time - min_time)
            return
        frame = frames[round(_clamp_fraction(fraction) * (len(frames) - 1))]
        if self.morph.scene.frame_current != frame:
            self.morph.scene.frame_current = frame

    @property
    def morph_time(self) -> float:
        """The node's Time. A linked Time cannot be read, so it is assumed linear over the transition."""
        frames = self.frames
        if frames is None:
            return self._clamp_time(self._unkeyed_time)
        morph = self.morph
        socket = morph.node.inputs["Time"]
        frame = self.preview.frame if self.preview.has_moving_inputs else morph.scene.frame_current
        if socket.is_linked:
            duration = len(frames) if morph.strip else len(frames) - 1
            return _clamp_fraction((frame - frames[0]) / max(duration, 1))
        curve = get_keyframe_curve(socket)
        return self._clamp_time(curve.evaluate(frame) if curve else socket.default_value)

    @property
    def _time_range(self) -> tuple[float, float]:
        return get_time_range(self.morph.settings.extrapolate)

    def _clamp_time(self, time: float) -> float:
        min_time, max_time = self._time_range
        return min(max(time, min_time), max_time)

    @property
    def is_playing(self) -> bool:
        return self._next_frame_time is not None

    @is_playing.setter
    def is_playing(self, value: bool) -> None:
        self._next_frame_time = time.monotonic() if value else None

    def advance_playback(self) -> bool:
        """Step one frame if it is due and the last one has been captured. Return whether it stepped."""
        if self._next_frame_time is None or time.monotonic() < self._next_frame_time:
            return False
        if self.preview.has_moving_inputs and self.preview.is_busy:
            return False
        render = self.morph.scene.render
        self._next_frame_time = max(self._next_frame_time + render.fps_base / render.fps, time.monotonic())
        step_count = max(len(self.frames or range(UNKEYED_FRAME_COUNT)) - 1, 1)
        self.playhead = (round(self.playhead * step_count) + 1) % (step_count + 1) / step_count
        return True

    def edit_guides(self) -> GuideEditor:
        assert self.preview.content is not None
        return GuideEditor(self.morph, self.preview.content.inputs)

    def get_display_settings(self, options: Any) -> DisplaySettings:
        inputs = self.morph.node.inputs
        return DisplaySettings(
            time=self.morph_time,
            style=inputs["Style"].default_value if inputs["Separate Style"].default_value else None,
            generator=inputs["Generator"].default_value,
            spread=inputs["Spread"].default_value,
            show_onion_skin=options.onion,
            show_low_confidence=options.unsure,
            show_outline=options.outline or self.tool.shows_subject,
            dim_background=self.tool.shows_subject,
            extrapolate=self.morph.settings.extrapolate,
        )

    def get_layout(self, area: Any) -> Layout:
        """It has no panes until the images have been read."""
        content = self.preview.content
        layout = lay_out_editor(
            get_uncovered_size(area),
            get_ui_scale(),
            content.inputs.size if content else (1, 1),
            self.view,
            bpy.context.window_manager.morphnode.large_sources,
            self.preview.warnings,
        )
        return layout if content else layout._replace(panes=[])

    def get_panes(self, area: Any) -> list[Pane]:
        return self.get_layout(area).panes

    def get_crop_view(self, pane: Pane) -> CropView | None:
        """Return what `pane` shows for the Crop tool, or None if it shows the canvas."""
        content, whole_content = self.preview.content, self.preview.whole_content
        if not (content and whole_content and pane.name.upper() in whole_content.inputs.images):
            return None
        placement = get_placement(self.morph.node, pane.side)
        if self.dragged_crop and self.dragged_crop[0] == pane.side:
            placement = self.dragged_crop[1]
        return CropView.from_pane(pane, content.inputs, placement)

    def get_time_bar(self, area: Any) -> Box:
        return self.get_layout(area).time_bar


def get_ui_scale() -> float:
    return bpy.context.preferences.system.ui_scale


def _clamp_fraction(fraction: float) -> float:
    return min(max(fraction, 0), 1)
