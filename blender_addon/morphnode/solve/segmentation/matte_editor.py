"""Applying the user's subject clicks and brush strokes, in the order in which they were made."""

import weakref
from collections.abc import Sequence

import numpy as np

from ...guides.layer_edits import SubjectStroke, serialize_arrays
from ...guides.types import Side, SubjectClick
from ..features.image_features import ImageFeatures
from ..plan import Matte
from ..settings import Settings
from .clicks import apply_click
from .instances import are_editable
from .painting import apply_stroke

CACHED_RESULT_COUNT = 16

MatteEdit = SubjectClick | SubjectStroke
EditKey = tuple[object, ...]


def list_matte_edits(settings: Settings) -> list[MatteEdit]:
    """Return the clicks and strokes of both sides, in order."""
    ranked: list[tuple[int, MatteEdit]] = [(click.after_strokes, click) for click in settings.clicks]
    ranked += enumerate(settings.edits.strokes)
    return [edit for _, edit in sorted(ranked, key=lambda item: item[0])]


def list_final_strokes(settings: Settings, side: Side) -> list[SubjectStroke]:
    """Return the strokes of `side` that none of its clicks follows."""
    start = max([0, *(click.after_strokes for click in settings.clicks if click.side == side)])
    return [stroke for stroke in settings.edits.strokes[start:] if stroke.side == side]


def get_edit_key(edit: MatteEdit) -> EditKey:
    """Return a hashable value that is equal for edits with the same effect."""
    arrays = (edit.point,) if isinstance(edit, SubjectClick) else (edit.points, edit.radius)
    return edit.side, edit.remove, *serialize_arrays(*arrays)


class MatteEditor:
    """Edits the subjects of one image.

    It caches its latest results, so to add, preview or undo an edit costs the same however many came before.
    """

    def __init__(self, image: ImageFeatures) -> None:
        # The image owns this editor, so a strong reference would be a cycle that delays freeing the sessions.
        self._image = weakref.proxy(image)
        # The unedited subjects, and the results by the keys of their edits.
        self._cache: tuple[list[Matte], dict[tuple[EditKey, ...], list[Matte]]] = [], {}

    def apply_edits(self, subjects: list[Matte], edits: Sequence[MatteEdit]) -> list[Matte]:
        """Return `subjects` after `edits`."""
        if not (edits and are_editable(subjects)):
            return subjects
        cached_subjects, results = self._cache
        # A copy, since both sides of a pair may be this image, and are edited in parallel.
        results = dict(results) if _are_equal(subjects, cached_subjects) else {}
        keys = tuple(map(get_edit_key, edits))
        cached_count = max((len(prefix) for prefix in results if prefix == keys[: len(prefix)]), default=0)
        edited = subjects
        if cached_count:  # reinserted as the latest, so that previews cannot evict it
            edited = results[keys[:cached_count]] = results.pop(keys[:cached_count])
        for count, edit in enumerate(edits[cached_count:], cached_count + 1):
            if isinstance(edit, SubjectClick):
                edited = apply_click(self._image, edited, edit)
            else:
                edited = apply_stroke(edited, edit)
            results = dict([*results.items(), (keys[:count], edited)][-CACHED_RESULT_COUNT:])
        self._cache = subjects, results
        return edited


def _are_equal(subjects: list[Matte], others: list[Matte]) -> bool:
    return len(subjects) == len(others) and all(
        subject.mode is other.mode and np.array_equal(subject.alpha, other.alpha)
        for subject, other in zip(subjects, others, strict=True)
    )
