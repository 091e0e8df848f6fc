"""The layout of the Morph editor's panes."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

# The main region of a 1600x1000 window, less the sidebar.
REGION_SIZE = (1320, 924)


@pytest.fixture(scope="module")
def panes(bpy):
    from morphnode.blender.editor import panes

    return panes


@pytest.mark.parametrize(
    ("canvas_size", "has_large_sources", "min_source_width", "min_coverage"),
    [
        ((1080, 1080), False, 425, 0.85),
        ((1080, 1080), True, 600, 0.62),
        ((1920, 1080), False, 640, 0.65),
        ((1080, 1920), False, 425, 0.78),
    ],
)
def test_the_images_fill_the_window(panes, canvas_size, has_large_sources, min_source_width, min_coverage):
    layout = panes.lay_out_editor(REGION_SIZE, 1, canvas_size, panes.View(), has_large_sources)
    boxes = {pane.name: pane.image_box for pane in layout.panes}
    assert boxes["a"].width >= min_source_width
    assert sum(box.width * box.height for box in boxes.values()) / np.prod(REGION_SIZE) > min_coverage


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    region_size=st.tuples(st.integers(900, 3800), st.integers(700, 2100)),
    canvas_size=st.tuples(st.integers(400, 4000), st.integers(400, 4000)),
    ui_scale=st.sampled_from([1, 1.25]),
    has_large_sources=st.booleans(),
)
def test_nothing_overlaps_and_a_warning_moves_neither_source(
    panes, region_size, canvas_size, ui_scale, has_large_sources
):
    arguments = region_size, ui_scale, canvas_size, panes.View(), has_large_sources
    layout = panes.lay_out_editor(*arguments)
    boxes = [layout.time_bar, *(pane.box for pane in layout.panes)]
    extents = [(np.array(box[:2]), np.add(box[:2], box[2:])) for box in boxes]
    assert all((start >= 0).all() and (stop <= region_size).all() for start, stop in extents)
    for (start_a, stop_a), (start_b, stop_b) in combinations(extents, 2):
        assert (np.minimum(stop_a, stop_b) <= np.maximum(start_a, start_b)).any()
    a, result, b = panes.lay_out_editor(*arguments, ["Guides cross."]).panes
    assert (a.box, b.box) == (boxes[1], boxes[3]) and np.array_equal(a.scale, b.scale)
    assert result.box.bottom >= boxes[0].bottom + boxes[0].height + panes.CAPTION_HEIGHT * ui_scale


@pytest.mark.parametrize("pane_index", [0, 1])
def test_a_pan_follows_the_pointer_and_keeps_panes_of_different_sizes_together(panes, pane_index):
    view = panes.View(zoom=3)
    before = panes.lay_out_editor(REGION_SIZE, 1, (512, 512), view).panes
    start_pixel = before[pane_index].to_pixels((0.5, 0.5))
    panes.pan_view(view, before, start_pixel, np.array([30, -20]))
    after = panes.lay_out_editor(REGION_SIZE, 1, (512, 512), view).panes
    assert after[pane_index].to_pixels((0.5, 0.5)) - start_pixel == pytest.approx((30, -20))
    assert after[0].center == pytest.approx(after[1].center)
