"""What lies around and behind a subject: its fringe, its rim and the inpainted background."""

import numpy as np
import pytest

from morphnode.core.sampling import get_pixel_grid
from morphnode.frame import matting, pixels
from morphnode.frame.operations import NUMPY_OPS
from morphnode.solve.blending.fringe import add_fringe
from morphnode.solve.config import DEFAULT_CONFIG

SIZE = matting.MATTE_SIZE
WHITE = np.ones(4, np.float32)


def draw_box(left, top, right, bottom):
    grid = get_pixel_grid(SIZE)
    return np.float32(((left, top) < grid).all(axis=-1) & (grid < (right, bottom)).all(axis=-1))[..., None]


def split_plate(background, matte):
    image = np.float32(np.dstack([background * (1 - matte) + 0.1 * matte] * 3 + [np.ones_like(matte)]))
    hole = matting.dilate_matte(NUMPY_OPS, matte)
    inpainted = matting.inpaint_background(NUMPY_OPS, image, hole)
    fill = matting.build_fill(NUMPY_OPS, image, matte, hole, inpainted, 0 * matte)
    return pixels.extract_foreground(NUMPY_OPS, image, matte, fill, 0 * image)


def test_the_fringe_level_is_a_full_hole_with_no_alpha_of_its_own():
    fringe = np.full((matting.MATTE_SIZE, matting.MATTE_SIZE, 1), matting.FRINGE_LEVEL, np.float32)
    assert matting.dilate_matte(NUMPY_OPS, fringe).min() == 1
    assert (matting.FRINGE_LEVEL - 0.5) * matting.MATTE_GAIN + 0.5 < 0


@pytest.mark.parametrize("is_textured", [False, True])
def test_a_fringe_covers_a_strand_but_no_detail_of_the_background(is_textured):
    subject = draw_box(0.3, 0.3, 0.7, 0.7)
    strand, door_edge = draw_box(0.25, 0.4, 0.3, 0.405), draw_box(0.7, 0.6, 1, 0.605)
    backdrop = 0.7 + 0.3 * is_textured * np.random.default_rng(0).random((SIZE, SIZE, 1), np.float32)
    image = (1 - 0.8 * (subject + strand + door_edge)) * backdrop * WHITE
    alpha = add_fringe(subject[..., 0], image, DEFAULT_CONFIG.blending).alpha[..., None]
    assert np.median(alpha[strand > 0]) == pytest.approx(
        0 if is_textured else matting.FRINGE_LEVEL, abs=0.005
    )
    assert np.median(alpha[door_edge > 0]) == 0 and alpha[round(0.602 * SIZE), round(0.73 * SIZE)] < 0.01


def test_a_shadow_beside_a_subject_leaves_no_rim_on_it():
    matte = draw_box(0.3, 0.3, 0.7, 0.7)
    texture = 0.1 * (np.indices((SIZE, SIZE)).sum(axis=0) // 16 % 2)[..., None]
    background = 0.8 - texture - 0.6 * draw_box(0.7, 0.3, 0.725, 0.7)
    foreground, _ = split_plate(background, matte)
    assert np.abs(foreground[draw_box(0.702, 0.4, 0.8, 0.6)[..., 0] > 0]).mean(axis=0).max() < 0.008


def test_a_fence_continues_behind_a_subject():
    fence = 0.5 + 0.2 * (np.indices((SIZE, SIZE))[0] // 6 % 2)[..., None]
    _, background = split_plate(fence, draw_box(0.35, 0.1, 0.65, 1))
    is_behind = draw_box(0.36, 0.4, 0.45, 0.9)[..., 0] > 0
    assert np.abs(background[..., :1] - fence)[is_behind].mean() < 0.05, "a smooth fill gives 0.1"
    assert background[..., :3].min() > 0.5 - 1e-4 and background[..., :3].max() < 0.7 + 1e-4


def test_equal_colors_with_unequal_alphas_blend_without_specks():
    noise = np.float32(np.random.default_rng(0).normal(0, 0.002, (16, 16, 4))) * np.float32([1, 1, 1, 0])
    a, b = np.float32([0.1, 0.1, 0.1, 1]) + 0 * noise, np.float32([0.1, 0.1, 0.1, 0.4]) + noise
    mix = np.float32([0.05, 0.05, 0.05, 0.5]) + 0 * noise
    np.testing.assert_allclose(
        pixels.blend_images(NUMPY_OPS, a, b, mix, bounded=True)[..., 3], 0.7, atol=0.01
    )
