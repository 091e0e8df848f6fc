"""`Morph` on synthetic solutions, compared with the formula in NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import OpenImageIO as oiio
import pytest
from hypothesis import given
from hypothesis import strategies as st

from morphnode import Morph, MorphError
from morphnode.core.sampling import resize_image, sample_bilinear
from morphnode.frame.formula import compute_source_points
from morphnode.frame.maps import FrameParameters, evaluate_frame_maps
from morphnode.frame.operations import NUMPY_OPS
from morphnode.frame.pixels import blend_images
from morphnode.frame.solution import Layer, Solution
from morphnode.render import strips
from morphnode.render.plates import Plate
from morphnode.solve.diagnostics import DiagnosedSolution, SolveDiagnostics, StrategyName

TOLERANCE = 1e-4


def make_smooth_noise(rng, resolution, height, width, channel_count):
    return resize_image(rng.random((resolution, resolution, channel_count), np.float32), height, width)


def make_image(seed, height=90, width=130, opaque=False):
    image = make_smooth_noise(np.random.default_rng(seed), 6, height, width, 4)
    if opaque:
        image[..., 3] = 1
    image[..., :3] *= image[..., 3:]
    return image


def make_solution(style_count=1, bounded=True, halfway=True):
    rng = np.random.default_rng(0)
    displacement = (make_smooth_noise(rng, 4, 32, 32, 2) - 0.5) * 0.2
    correction = rng.normal(0, 0.1, (9, style_count, 4, 4, 4)).astype(np.float32)
    correction[0, 0] = correction[-1, -1] = 0
    confidence = make_smooth_noise(rng, 3, 8, 8, 1)[..., 0]
    field = np.dstack([-displacement, displacement])
    # Stored solutions can have floats as flags.
    return Solution((Layer(field, halfway, confidence, correction, bounded, has_border_detail=(1.0, 0.0)),))


def make_translation(dx, dy=0.0):
    return Solution.from_field(np.tile(np.float32([-dx, -dy, dx, dy]), (32, 32, 1)))


def make_morph():
    return Morph(make_solution(), make_image(1), make_image(2))


def render_reference(solution, a, b, *parameters):
    height, width = a.shape[:2]
    grid = (np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5) / (width, height)
    maps = evaluate_frame_maps(solution, solution.top_layer, None, FrameParameters(*parameters))
    warped = map(sample_bilinear, (a, b), compute_source_points(NUMPY_OPS, grid, maps.offsets))
    return blend_images(
        NUMPY_OPS, *warped, sample_bilinear(maps.mix, grid), bounded=solution.top_layer.bounded
    )


@pytest.fixture(autouse=True)
def use_small_strips(monkeypatch):
    monkeypatch.setattr(strips, "STRIP_PIXELS", 1000)


@pytest.mark.parametrize("opaque", [True, False])
@pytest.mark.parametrize("bounded", [True, False])
@pytest.mark.parametrize(
    ("time", "style", "generator"),
    [(0.3, None, 1), (0.6, 0.2, 1), (0.0, 0.7, 1), (0.5, None, 0.4), (0.5, None, 0)],
)
def test_frame_matches_numpy_reference(opaque, bounded, time, style, generator):
    solution = make_solution(style_count=9, bounded=bounded, halfway=bounded)
    a, b = make_image(1, opaque=opaque), make_image(2, opaque=opaque)
    expected = render_reference(solution, a, b, time, style, generator)
    assert np.abs(Morph(solution, a, b).frame(time, style, generator) - expected).max() < TOLERANCE


@given(st.integers(1, 70), st.integers(1, 70), st.floats(0.01, 0.99))
def test_frame_matches_numpy_reference_at_any_size(height, width, time):
    solution = make_solution()
    a, b = make_image(1, height, width), make_image(2, height, width)
    expected = render_reference(solution, a, b, time)
    assert np.abs(Morph(solution, a, b).frame(time) - expected).max() < 3 * TOLERANCE


def test_endpoints_equal_inputs_and_are_continuous():
    a, b = make_image(1), make_image(2)
    morph = Morph(make_solution(), a, b)
    for endpoint, nearby_time, expected in ((0, 1e-4, a), (1, 1 - 1e-4, b)):
        assert np.array_equal(morph.frame(endpoint), expected)
        assert np.abs(morph.frame(nearby_time) - expected).max() < 1e-3
    assert np.array_equal(morph.frame(-3), a)


def test_inputs_and_frames_share_no_memory_with_morph():
    a = make_image(1)
    morph = Morph(make_solution(), a, make_image(2))
    a[:] = 0
    morph.frame(0)[:] = 0
    assert np.array_equal(morph.frame(0), make_image(1))


def test_separate_style_is_solved_lazily():
    a, b = make_image(1), make_image(2)
    style_solutions = []

    def solve_style():
        style_solutions.append(make_solution(style_count=9))
        return style_solutions[-1]

    morph = Morph(make_solution(), a, b, solve_style)
    morph.frame(0.5, 0.5)
    assert not style_solutions
    assert np.array_equal(morph.frame(0.5, 0.1), Morph(make_solution(style_count=9), a, b).frame(0.5, 0.1))


def test_diagnostics_come_from_solution_and_survive_copies():
    assert make_morph().diagnostics is None
    diagnostics = SolveDiagnostics(StrategyName.WHOLE_IMAGE, "One layer was requested.")
    solution = DiagnosedSolution(make_solution().layers, diagnostics=diagnostics)
    morph = Morph(solution, make_image(1), make_image(2))
    assert morph.diagnostics is diagnostics
    assert morph.with_matte([[1, 0]]).downscale((20, 10)).diagnostics is diagnostics


def test_debug_images_show_a_left_of_b():
    red, blue = (np.tile(np.float32(color), (20, 30, 1)) for color in ([1, 0, 0], [0, 0, 1]))
    images = Morph(make_translation(0.1), red, blue).render_debug_images()
    assert list(images) == ["mattes", "matches", "field", "candidates"]
    assert images["mattes"][0, [0, -1], :3].argmax(axis=1).tolist() == [0, 2]


def test_track_and_warped_match_known_translation():
    image = np.zeros((40, 100, 4), np.float32)
    image[10, 30] = 1
    morph = Morph(make_translation(0.2, 0.1), image, image)
    assert morph.track([[30.5, 10.5]], 0.5) == pytest.approx(np.array([[40.5, 12.5]]), abs=1e-3)
    assert morph.warped(0.5)[0][12, 40, 3] == pytest.approx(1, abs=1e-3)


def test_track_maps_source_pixels_to_frame_pixels():
    plate = Plate.from_image(make_image(1, 100, 200), "A", (50, 50))
    actual = Morph(make_translation(0), plate, plate).track([[50, 0], [100, 50]], 0)
    assert actual == pytest.approx(np.array([[0, 0], [25, 25]]))


def test_timing_matte_advances_white_regions_and_preserves_endpoints():
    black, white = np.zeros((40, 80, 3), np.float32), np.ones((40, 80, 3), np.float32)
    morph = Morph(make_translation(0), black, white).with_matte([[1] * 10 + [0] * 10] * 5, spread=0.5)
    assert morph.frame(0.25)[20, [5, 75], 0] == pytest.approx([0.5, 0])
    assert morph.frame(0.75)[20, [5, 75], 0] == pytest.approx([1, 0.5])
    assert morph.frame(1e-5)[..., 0].max() < 1e-3
    assert morph.frame(1 - 1e-5)[..., 0].min() > 0.999


def test_passes_contain_frame_and_warped_images():
    morph = make_morph()
    passes = morph.passes(0.4)
    assert np.array_equal(passes["image"], morph.frame(0.4))
    assert np.array_equal([passes["warped_a"], passes["warped_b"]], morph.warped(0.4))
    assert 0 <= passes["confidence"].min() < passes["confidence"].max() <= 1


def test_st_map_addresses_source_image_before_fitting():
    b = make_image(2, 130, 130)
    passes = Morph(make_solution(), make_image(1), b).passes(0.4)
    # The output of `st_warp` has the size of its source, so the map is padded to that size.
    st_map = oiio.ImageBuf(np.pad(passes["st_b"], [(0, 40), (0, 0), (0, 0)]))
    warped = oiio.ImageBufAlgo.st_warp(oiio.ImageBuf(b), st_map, "triangle", flip_t=True).get_pixels()
    assert np.abs(warped[:90] - passes["warped_b"]).mean() < 0.01


def test_motion_pass_matches_tracked_points():
    morph = make_morph()
    previous, current, following = (morph.track([[40, 30], [90, 60]], time) for time in (0.4, 0.5, 0.6))
    motion = sample_bilinear(morph.passes(0.5, step=0.1)["motion"].copy(), current / morph.size)
    expected = np.hstack([previous - current, current - following])
    assert np.abs(previous - current).max() > 0.2
    assert motion * [1, -1, 1, -1] == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(
    ("call", "message_pattern"),
    [
        (lambda: make_morph().frame(float("nan")), "time must be a number"),
        (lambda: make_morph().track([1, 2], 0.5), r"shape \(N, 2\)"),
        (lambda: make_morph().with_matte(np.ones((4, 4, 3))), r"shape \(height, width\)"),
        (
            lambda: Morph(make_solution(), np.zeros((4, 4, 3), np.uint8), make_image(1)),
            "A must hold scene-linear",
        ),
        (lambda: Morph(make_solution(), make_image(1), np.zeros((4, 4))), "B must have the shape"),
        (lambda: Morph(make_solution(), np.zeros((0, 4, 3)), make_image(1)), "no pixels"),
    ],
)
def test_invalid_argument_error_names_the_argument(call, message_pattern):
    with pytest.raises(MorphError, match=message_pattern):
        call()


def test_serial_and_parallel_rendering_are_identical():
    morph = Morph(make_solution(), make_image(1, 700), make_image(2, 700))
    with ThreadPoolExecutor(1, initializer=strips.disable_strip_threads) as pool:
        assert np.array_equal(pool.submit(morph.frame, 0.3).result(), morph.frame(0.3))


def test_identity_warp_is_exact_next_to_hdr_highlights():
    image = np.random.default_rng(0).random((2161, 30, 4), np.float32) ** 8 * 1e4
    assert np.array_equal(Morph(make_translation(0), image, image).frame(0.4), image)
