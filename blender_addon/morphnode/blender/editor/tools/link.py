"""The tool that says which subject becomes which, and which passes in front."""

from dataclasses import replace
from typing import Any

import numpy as np

from ....core.morphology import blur_mask
from ....core.sampling import Array, get_pixel_grid, sample_bilinear
from ....guides.layer_edits import SubjectLink
from ....guides.types import SIDES, Side
from ....solve.segmentation.sam import MASK_SIZE, PATCH_WIDTH, resize_mask
from ...nodes import MorphNode
from ..gestures import POINT_HIT_RADIUS, Gesture
from ..panes import RESULT_PANE, Box, Pane
from ..primitives import BACKGROUND_COLOR, WHITE, draw_circle, draw_text, fill_box
from ..state import Editor, get_ui_scale
from ..textures import SUBJECT_COLORS
from .mattes import MatteTool

# In pixels at a UI scale of 1.
LABEL_BOX_SIZE = (56, 22)
LABEL_TEXT_OFFSET = (8, 7)


class LinkTool(MatteTool):
    """`first_click` is the side and the canvas point of a link whose other side is not yet clicked."""

    hint = "Click a subject in A, then the one that it becomes in B. Ctrl-click one to bring it to the front."
    collection_name = "links"

    def __init__(self, editor: Editor) -> None:
        super().__init__(editor)
        self.first_click: tuple[Side, Array] | None = None

    def get_disabled_reason(self, side: Side | None = None) -> str:
        """The parts of two cutouts take links too."""
        if self.editor.morph.settings.chosen_strategy == "CUTOUT_COMPONENTS":
            return ""
        return super().get_disabled_reason()

    def get_hint(self) -> str:
        if reason := self.get_disabled_reason():
            return reason
        if self.first_click:
            return f"Now click the matching subject in {'B' if self.first_click[0] == 'a' else 'A'}."
        if self.editor.preview.guides.edits.links and len(self.get_subjects("a")) == 1:
            return "Link the next subject too, to separate two that touch. Click a marker to delete it."
        return self.hint

    def begin_gesture(self, pane: Pane, pixel: Array, event: Any) -> Gesture | None:
        if not pane.is_on_image(pixel) or self.get_disabled_reason():
            return None
        return ClickLink(self, pane, pixel, to_front=event.ctrl)

    def press_key(self, event: Any) -> bool:
        if event.type != "ESC" or self.first_click is None:
            return False
        self.first_click = None
        return True

    def draw_overlay(self, pane: Pane) -> None:
        if pane.name == RESULT_PANE:
            return
        subjects = self.get_subjects(pane.side)
        labels = ["Back", *["Middle"] * (len(subjects) - 2), "Front"] if len(subjects) > 1 else []
        for index, label in enumerate(labels):
            center = pane.to_pixels(_find_interior_point(subjects[index].alpha))
            _draw_label(label, center, self._get_color(index))
        for link in self.editor.preview.guides.edits.links:
            point = link.get_point(pane.side)
            for radius in (3, 8):
                draw_circle(
                    pane.to_pixels(point), radius, self._get_color(self.find_subject(pane.side, point)), 2
                )
        if self.first_click and self.first_click[0] == pane.side:
            draw_circle(pane.to_pixels(self.first_click[1]), 8, WHITE, 2)

    def draw_sidebar(self, layout: Any, context: Any, morph: MorphNode) -> None:
        self.draw_clear_button(layout, morph)

    def find_subject(self, side: Side, point: Array) -> int | None:
        """Return the index, from the back, of the displayed subject at `point` (2,) of `side`."""
        alphas = [sample_bilinear(subject.alpha[..., None], point)[0] for subject in self.get_subjects(side)]
        return int(np.argmax(alphas)) if max(alphas, default=0) > 0.5 else None

    def _get_color(self, subject_index: int | None) -> tuple[float, ...]:
        return WHITE if subject_index is None else (*SUBJECT_COLORS[subject_index], 1.0)


class ClickLink(Gesture):
    """Begins, completes or deletes a link, or with `to_front` brings a subject to the front."""

    def __init__(self, tool: LinkTool, pane: Pane, pixel: Array, to_front: bool) -> None:
        super().__init__(tool.editor, pane, pixel)
        self._tool = tool
        self._to_front = to_front
        self._point = self.to_canvas(pixel)
        # All are stored again where they are displayed, so on footage they are tracked from this frame.
        self._links = [replace(link, frame=self.frame) for link in tool.editor.preview.guides.edits.links]

    def handle_drag(self, pixel: Array) -> None:
        """The click stays where the button was pressed."""

    def handle_release(self) -> bool:
        side = self.pane.side
        first_click = self._tool.first_click
        self._tool.first_click = None
        if self._to_front:
            links = self._bring_to_front()
        elif first_click and first_click[0] != side:
            points = {side: self._point, first_click[0]: first_click[1]}
            links = self._add_link(SubjectLink(points["a"], points["b"], frame=self.frame))
        else:
            links = [link for link in self._links if not self._is_marker_clicked(link)]
            if links == self._links:
                self._tool.first_click = side, self._point
        if links == self._links:
            return False
        self.editor.edit_guides().set_links(links)
        return True

    def _add_link(self, link: SubjectLink) -> list[SubjectLink]:
        """Replace the links of the same subjects. If there are two, their other subjects are linked instead.

        While the subjects share one outline every link is kept, since links are what separates them.
        """
        if len(self._tool.get_subjects("a")) < 2:
            return [*self._links, link]
        same_a, same_b = (self._find_link(side, link.get_point(side)) for side in SIDES)
        replacements = {}
        if same_a and same_b:
            replacements[same_b] = replace(same_b, b=same_a.b)
        elif same_b:
            replacements[same_b] = replace(link, in_front=same_b.in_front)
        if same_a:
            replacements[same_a] = replace(link, in_front=same_a.in_front)
        return [replacements.get(old, old) for old in self._links] + ([] if replacements else [link])

    def _bring_to_front(self) -> list[SubjectLink]:
        subject_index = self._tool.find_subject(self.pane.side, self._point)
        if subject_index is None or len(self._tool.get_subjects("a")) < 2:
            return self._links
        point_a, point_b = (
            _find_interior_point(self._tool.get_subjects(side)[subject_index].alpha) for side in SIDES
        )
        link = self._find_link(self.pane.side, self._point) or SubjectLink(point_a, point_b, frame=self.frame)
        return [*(other for other in self._links if other is not link), replace(link, in_front=True)]

    def _find_link(self, side: Side, point: Array) -> SubjectLink | None:
        """Return the link of the displayed subject at `point` (2,) of `side`."""
        subject_index = self._tool.find_subject(side, point)
        for link in self._links if subject_index is not None else ():
            if self._tool.find_subject(side, link.get_point(side)) == subject_index:
                return link
        return None

    def _is_marker_clicked(self, link: SubjectLink) -> bool:
        distance = np.linalg.norm(self.pane.to_pixels(link.get_point(self.pane.side)) - self.start_pixel)
        return bool(distance < POINT_HIT_RADIUS * get_ui_scale())


def _draw_label(text: str, center: Array, color: tuple[float, ...]) -> None:
    size = np.multiply(LABEL_BOX_SIZE, get_ui_scale())
    # Above `center`, where the marker of a link may be.
    corner = center + size * (-0.5, 0.5)
    fill_box(Box(*np.r_[corner, size].astype(int).tolist()), BACKGROUND_COLOR)
    draw_text(text, corner + np.multiply(LABEL_TEXT_OFFSET, get_ui_scale()), color, size=13)


def _find_interior_point(alpha: Array) -> Array:
    """Return the (2,) canvas point that lies deepest inside `alpha` (M, M)."""
    mask = resize_mask(alpha, MASK_SIZE)
    depth = blur_mask(np.pad(mask, 1), 4 * PATCH_WIDTH)[1:-1, 1:-1] * mask
    return get_pixel_grid(MASK_SIZE).reshape(-1, 2)[depth.argmax()]
