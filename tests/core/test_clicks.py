"""The cache of subject clicks, with a stub in place of SAM."""

import numpy as np
import pytest

from morphnode import SubjectClick
from morphnode.core.sampling import get_pixel_grid
from morphnode.frame.matting import MATTE_SIZE
from morphnode.solve.features.image_features import ImageFeatures
from morphnode.solve.plan import Matte
from morphnode.solve.segmentation import clicks
from morphnode.solve.segmentation.matte_editor import MatteEditor

FIRST_CLICK = SubjectClick("a", [0.3, 0.3])
SECOND_CLICK = SubjectClick("a", [0.7, 0.7])


def draw_disk(center):
    return (np.linalg.norm(get_pixel_grid(MATTE_SIZE) - center, axis=-1) < 0.1).astype(np.float32)


@pytest.fixture
def segmented_clicks(monkeypatch):
    """The clicks that would reach SAM. Each adds a disk instead."""
    recorded = []

    def add_disk(_image, alpha, click):
        recorded.append(click)
        return np.maximum(alpha, draw_disk(click.point))

    monkeypatch.setattr(clicks, "edit_alpha", add_disk)
    return recorded


@pytest.fixture
def editor():
    image = ImageFeatures(*[None] * 5)
    yield image.get_or_compute(MatteEditor)


def test_one_more_click_does_not_repeat_the_earlier_ones(segmented_clicks, editor):
    editor.apply_edits([Matte(draw_disk(0.5))], [FIRST_CLICK])
    (subject,) = editor.apply_edits([Matte(draw_disk(0.5))], [FIRST_CLICK, SECOND_CLICK])
    assert segmented_clicks == [FIRST_CLICK, SECOND_CLICK]
    assert np.array_equal(subject.alpha, draw_disk(0.3) + draw_disk(0.5) + draw_disk(0.7))


@pytest.mark.usefixtures("segmented_clicks")
@pytest.mark.parametrize(
    ("center", "new_clicks"), [(0.5, [SECOND_CLICK]), (0.5, []), (0.9, [FIRST_CLICK, SECOND_CLICK])]
)
def test_other_clicks_or_another_subject_invalidate_the_cache(editor, center, new_clicks):
    editor.apply_edits([Matte(draw_disk(0.5))], [FIRST_CLICK])
    (subject,) = editor.apply_edits([Matte(draw_disk(center))], new_clicks)
    assert np.array_equal(
        subject.alpha, draw_disk(center) + sum(draw_disk(click.point) for click in new_clicks)
    )
