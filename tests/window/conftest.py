"""Each test here is a coroutine that runs inside a real Blender window, with simulated events."""

import inspect
import os
import shutil
import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parent))
from blender_process import BlenderProcess

EXHAUSTIVE_TESTS = (
    "test_the_brush_paints_and_erases_with_grow_and_feather",
    "test_a_click_takes_what_its_preview_shows_and_never_the_backdrop",
    "test_links_pair_and_order_two_subjects",
    "test_a_stroke_shows_at_once_and_ends_as_a_fresh_solve",
    "test_compare_shows_each_strategy_and_a_click_chooses_one",
    "test_a_double_click_space_tab_and_undo_do_nothing_unexpected_in_the_editor",
    "test_a_failed_transition_shows_in_the_timeline_and_its_panel_comes_first",
    "test_lines_and_polylines_are_one_undo_step_each_and_stay_straight",
    "test_an_ellipse_is_drawn_adjusted_held_rigid_and_locked",
    "test_a_freehand_corner_snapping_and_dragging_any_curve_by_its_points",
    "test_overlays_zoom_and_a_file_saved_with_the_editor_open",
    "test_the_mask_editor_can_drag_key_and_delete_guides",
    "test_a_chain_is_reordered_from_its_panel_and_keeps_its_guides",
    "test_the_editor_plays_footage_and_a_guide_tracks_it_and_takes_a_keyframe",
    "test_every_editor_operator_works_on_a_version_1_node",
    "test_undo_after_a_guide_is_moved_twice_and_solved",
    "test_the_panel_retimes_a_chain_and_the_editor_shows_its_overshoot",
    "test_the_add_menu_blends_files_and_an_undo_restores_the_solution",
    "test_every_editor_operator_works_on_each_stored_scene",
    "test_the_editor_shows_a_mirrored_b_with_its_guides_and_warnings",
    "test_the_crop_tool_moves_a_crop_and_guides_stay_on_their_features",
    "test_the_browser_aligns_a_chain_and_the_sidebar_matches_its_color",
    "test_the_backdrop_previews_and_f12_and_playback_end_at_full_quality",
)


@pytest.fixture(scope="session")
def window(tmp_path_factory):
    """The `BlenderProcess`. Inside Blender, the test's parameter of this name is an `InputSimulator`."""
    has_blender = "BLENDER" in os.environ or (os.geteuid() == 0 and shutil.which("debootstrap"))
    if not (shutil.which("Xvfb") and has_blender):
        pytest.skip("a window needs Xvfb and a Blender: see scripts/blender_window.sh")
    with BlenderProcess(tmp_path_factory.mktemp("window")) as process:
        yield process


def pytest_itemcollected(item):
    """The test modules also run inside Blender, which has no pytest, so they cannot hold their own marks."""
    if item.name in EXHAUSTIVE_TESTS:
        item.add_marker("exhaustive")


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    if error := pyfuncitem.funcargs["window"].run_coroutine(pyfuncitem.path, pyfuncitem.name):
        pytest.fail(error, pytrace=False)
    return True
