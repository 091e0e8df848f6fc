"""The tool that shows the midpoint of every usable strategy, and chooses one."""

from dataclasses import replace
from math import ceil
from typing import Any, NamedTuple, cast

import bpy
import gpu
import numpy as np

from ....core.sampling import Array
from ....core.steps import Steps
from ....guides.layer_edits import StrategyChoice
from ....solve.diagnostics import DiagnosedSolution, StrategyName
from ....solve.edit_queries import list_strategies
from ...ownership import require_editable
from ..gestures import Gesture
from ..panes import CAPTION_HEIGHT, MARGIN, RESULT_PANE, Box, Pane
from ..primitives import BACKGROUND_COLOR, TEXT_COLOR, WHITE, draw_polyline, draw_text, draw_texture, fill_box
from ..state import Editor, get_ui_scale
from ..textures import FrameContent
from .base import Tool

CURRENT_COLOR = (0.35, 0.6, 1.0, 1.0)
PLACEHOLDER_COLOR = (0.1, 0.1, 0.1, 1.0)


class Candidate(NamedTuple):
    """`choice` is an item of the node's `chosen_strategy`. `content` is None until it has been solved."""

    choice: str
    label: str
    content: FrameContent | None = None


class CompareTool(Tool):
    """`tiles` are the panes in which `candidates` were last drawn."""

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.candidates: list[Candidate] = []
        self.tiles: list[Pane] = []
        self.is_complete = False
        self._solved_state: object = None
        self._hovered_index: int | None = None

    def get_hint(self) -> str:
        if not self.is_complete:
            return "Solving each strategy..."
        if len(self.candidates) < 2:
            return "No other strategy applies to these images."
        return "Click the midpoint that looks best, and the node will use its strategy. Esc cancels."

    def begin_region_gesture(self, pixel: Array, event: Any) -> Gesture | None:
        index = self._find_tile(pixel)
        if index is None:
            return None
        return ChooseStrategy(self.editor, self.tiles[index], pixel, self.candidates[index].choice)

    def update_hover(self, pane: Pane | None, pixel: Array, event: Any) -> bool:
        previous_index = self._hovered_index
        self._hovered_index = self._find_tile(pixel)
        return self._hovered_index != previous_index

    def press_key(self, event: Any) -> bool:
        if event.type == "ESC":
            _restore_previous_tool(self.editor)
        return event.type == "ESC"

    def advance_work(self) -> bool:
        preview = self.editor.preview
        is_stale = self._solved_state != preview.edit_state
        if is_stale:
            self._solved_state = preview.edit_state
            self.candidates = []
            self.is_complete = False
        if not self.is_complete:
            preview.start_query(self._solve_candidates())
        return is_stale

    def draw_region_overlay(self, panes: list[Pane]) -> None:
        if not (panes and self.candidates):
            self.tiles = []
            return
        caption_height = round(CAPTION_HEIGHT * get_ui_scale())
        left, bottom = np.min([pane.box[:2] for pane in panes], axis=0).tolist()
        right, top = np.max([np.add(pane.box[:2], pane.box[2:]) for pane in panes], axis=0).tolist()
        box = Box(left, bottom, right - left, top - bottom + caption_height)
        time_bar = self.editor.get_time_bar(bpy.context.area)
        margin = round(MARGIN * get_ui_scale())
        overlap = max(time_bar.bottom + time_bar.height + margin - bottom, 0)
        self.tiles = self._lay_out_tiles(box._replace(bottom=bottom + overlap, height=box.height - overlap))
        settings = self.editor.get_display_settings(bpy.context.window_manager.morphnode)
        gpu.state.blend_set("NONE")
        textures = [
            candidate.content
            and self.editor.textures.get_texture(candidate.content, tile, settings._replace(time=0.5))
            for candidate, tile in zip(self.candidates, self.tiles, strict=True)
        ]
        fill_box(box, BACKGROUND_COLOR)
        for tile, texture in zip(self.tiles, textures, strict=True):
            if texture:
                draw_texture(tile.image_box, texture)
            else:
                fill_box(tile.image_box, PLACEHOLDER_COLOR)
        gpu.state.blend_set("ALPHA")
        for index in range(len(self.tiles)):
            self._draw_frame_and_caption(index)

    def _draw_frame_and_caption(self, index: int) -> None:
        candidate = self.candidates[index]
        choices = [other.choice for other in self.candidates]
        chosen = self.editor.morph.settings.chosen_strategy
        # The automatic candidate also stands for the strategy that it selected.
        is_current = candidate.choice == (chosen if chosen in choices else "AUTO")
        is_current &= self.editor.morph.settings.layers == "AUTO"
        left, bottom, width, height = self.tiles[index].image_box
        if is_current or index == self._hovered_index:
            corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1), (0, 0)]) * (width, height) + (left, bottom)
            draw_polyline(corners, WHITE if index == self._hovered_index else CURRENT_COLOR, 2)
        caption = candidate.label + ("   in use" if is_current else "")
        position = left, bottom + height + 0.3 * CAPTION_HEIGHT * get_ui_scale()
        draw_text(caption, position, CURRENT_COLOR if is_current else TEXT_COLOR)

    def _find_tile(self, pixel: Array) -> int | None:
        tiles = self.tiles[: len(self.candidates)]
        return next((index for index, tile in enumerate(tiles) if tile.image_box.contains(pixel)), None)

    def _lay_out_tiles(self, box: Box) -> list[Pane]:
        """Return a pane for each candidate, in the grid within `box` that shows them largest."""
        assert self.editor.preview.content is not None
        canvas_size = np.array(self.editor.preview.content.inputs.size)
        tile_count = len(self.candidates)
        spacing = np.array([MARGIN, CAPTION_HEIGHT]) * get_ui_scale()

        def get_cell_size(column_count: int) -> Array:
            return np.divide(box[2:], (column_count, ceil(tile_count / column_count)))

        def get_fit_scale(column_count: int) -> float:
            return float(((get_cell_size(column_count) - spacing).clip(1) / canvas_size).min())

        column_count = max(range(1, tile_count + 1), key=get_fit_scale)
        cell_size = get_cell_size(column_count)
        view = self.editor.view
        scale = canvas_size * get_fit_scale(column_count) * view.zoom
        center = view.centers.get(RESULT_PANE, np.full(2, 0.5))
        tiles = []
        for index in range(tile_count):
            row, column = divmod(index, column_count)
            corner = (box.left, box.bottom + box.height) + cell_size * (column, -row - 1)
            tile_box = Box(*np.r_[corner, (cell_size - spacing).clip(1)].astype(int).tolist())
            tiles.append(Pane(RESULT_PANE, tile_box, scale, center))
        return tiles

    def _solve_candidates(self) -> Steps[None]:
        """Solve the automatic choice, and then each other strategy, with the node's guides and edits."""
        preview = self.editor.preview
        solver, a, b, settings = yield from preview.read_solver_inputs(layers="auto")
        assert preview.content is not None
        inputs = preview.content.inputs

        def solve_strategy(strategy: StrategyName | None) -> Steps[DiagnosedSolution]:
            edits = replace(settings.edits, strategy=cast(StrategyChoice | None, strategy))
            return solver.solve_stepwise(a, b, replace(settings, edits=edits))

        if not self.candidates:
            automatic = yield from solve_strategy(None)
            selected = automatic.diagnostics.strategy
            duplicate = selected
            if selected is StrategyName.CLICKED_SUBJECTS:
                # The last entry is the strategy that the edits started from. Links start from the subjects.
                *_, edited_strategy = automatic.diagnostics.rejected
                if settings.edits.links or edited_strategy is StrategyName.SUBJECTS:
                    duplicate = StrategyName.SUBJECTS
            names = [name for name in list_strategies(solver, a, b, settings) if name is not duplicate]
            self.candidates = [
                Candidate("AUTO", f"Automatic: {selected.label}", FrameContent(inputs, automatic)),
                *(Candidate(name.upper(), name.label) for name in names),
            ]
        for index, candidate in enumerate(self.candidates):
            if candidate.content is None:
                yield 0.0
                solution = yield from solve_strategy(StrategyName(candidate.choice.lower()))
                self.candidates[index] = candidate._replace(content=FrameContent(inputs, solution))
        self.is_complete = True


class ChooseStrategy(Gesture):
    """Sets the node's strategy, and returns to the previous tool."""

    def __init__(self, editor: Editor, tile: Pane, pixel: Array, choice: str) -> None:
        super().__init__(editor, tile, pixel)
        self._choice = choice

    def handle_drag(self, pixel: Array) -> None:
        """The choice is the tile in which the button was pressed."""

    def handle_release(self) -> bool:
        morph = self.editor.morph
        require_editable(morph.tree)
        has_changed = (morph.settings.chosen_strategy, morph.settings.layers) != (self._choice, "AUTO")
        morph.settings.chosen_strategy = self._choice
        morph.settings.layers = "AUTO"
        _restore_previous_tool(self.editor)
        return has_changed


def _restore_previous_tool(editor: Editor) -> None:
    bpy.context.window_manager.morphnode.tool = editor.previous_tool_identifier or "POINT"
