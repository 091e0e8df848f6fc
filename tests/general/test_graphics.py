"""Titles, logos and sprites in flat colors."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from synthetic_shots import CAT, composite_images, draw_cutout

from morphnode.core.color import to_display
from morphnode.core.morphology import compute_iou
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.features.proxy import Proxy
from morphnode.solve.graphics.flatness import measure_shaded_fraction

SIZE = 640, 360
RED, TEAL = (0.8, 0.05, 0.02), (0.0, 0.35, 0.4)
PAPER = np.float32([0.9, 0.85, 0.7, 1])
TRANSPARENT = np.zeros(4, np.float32)
BACKDROPS = pytest.mark.parametrize("backdrop", [TRANSPARENT, PAPER], ids=["alpha", "backdrop"])


def draw_graphic(color, paint, size=SIZE):
    """Return `color` under the antialiased mask that `paint(draw)` draws at twice `size`."""
    mask = Image.new("L", (2 * size[0], 2 * size[1]))
    paint(ImageDraw.Draw(mask))
    return np.asarray(mask.reduce(2), np.float32)[..., None] / 255 * np.float32([*color, 1])


def draw_title(text, color, height=130, center=(320, 180), weight=4, size=SIZE):
    font = ImageFont.load_default(2 * height)
    position = 2 * center[0], 2 * center[1]
    return draw_graphic(
        color, lambda draw: draw.text(position, text, 255, font, "mm", stroke_width=weight), size
    )


def draw_disc(color, x, y, radius):
    return draw_graphic(color, lambda draw: draw.circle((2 * x, 2 * y), 2 * radius, 255))


def measure_soft_fraction(alpha):
    """Return the fraction of the graphic that is translucent and more than 2 px from its outline."""
    inside = np.uint8(alpha > 0.5)
    is_outline = cv2.morphologyEx(inside, cv2.MORPH_GRADIENT, np.ones((5, 5))) > 0
    return ((np.abs(alpha - 0.5) < 0.45) & ~is_outline).sum() / inside.sum()


def count_edge_pixels(alpha):
    return (np.abs(alpha - 0.5) < 0.4).sum()


@pytest.fixture(scope="module")
def titles():
    return draw_title("Harbor", RED), draw_title("WAVE", TEAL)


@BACKDROPS
def test_a_title_keeps_an_even_fill_and_a_crisp_antialiased_outline(model, titles, backdrop):
    a, b = (composite_images(title, backdrop) for title in titles)
    morph = model.solve(a, b)
    assert morph.diagnostics.strategy == "flat_graphics" and not morph.warnings
    areas = [title[..., 3].sum() for title in titles]
    for time in (0.15, 0.5, 0.7):
        passes = morph.passes(time)
        matte = passes["matte"][..., 0]
        expected_color = np.square((1 - time) * np.sqrt(RED) + time * np.sqrt(TEAL))
        errors = to_display(passes["image"][matte > 0.99]) - to_display(np.float32([*expected_color, 1]))
        assert np.quantile(np.abs(errors), 0.99) < 4 / 255
        assert np.abs(passes["image"][matte == 0] - backdrop).max() < 1e-3
        assert measure_soft_fraction(matte) < 0.002
        assert count_edge_pixels(matte) > 0.6 * count_edge_pixels(titles[0][..., 3])
        assert matte.sum() == pytest.approx(np.interp(time, (0, 1), areas), rel=0.15)
    for time, expected in ((0.001, a), (0.999, b)):
        assert np.abs(morph.frame(time) - expected).max() < 0.2


def test_swapped_titles_play_backward_and_half_floats_keep_the_warp(model, titles):
    morph = model.solve(*titles)
    assert np.abs(model.solve(*titles[::-1]).frame(0.7) - morph.frame(0.3)).max() < 0.1
    rounded = model.solve(*(title.astype(np.float16) for title in titles))
    points = np.argwhere(titles[0][..., 3] > 0.5)[::50, ::-1]
    assert np.abs(rounded.track(points, 1) - morph.track(points, 1)).max() < 0.25


@pytest.mark.exhaustive
def test_a_4k_outline_is_as_sharp_as_the_plates(model):
    a, b = (
        draw_title(text, color, 700, (1920, 1080), size=(3840, 2160))
        for text, color in (("Go", RED), ("UP", TEAL))
    )
    alpha = model.solve(a, b).frame(0.5)[..., 3]
    outline_length = cv2.morphologyEx(np.uint8(alpha > 0.5), cv2.MORPH_GRADIENT, np.ones((2, 2))).sum()
    assert 0.3 < count_edge_pixels(alpha) / outline_length < 1 and measure_soft_fraction(alpha) < 1e-4


def test_thin_strokes_keep_their_amount_of_ink(model):
    a, b = (draw_title(text, RED, 28, weight=0) for text in ("a quiet evening", "the long way home"))
    morph = model.solve(a, b)
    assert morph.diagnostics.strategy == "flat_graphics"
    for time in (0.25, 0.5):
        expected = np.interp(time, (0, 1), (a[..., 3].sum(), b[..., 3].sum()))
        assert morph.frame(time)[..., 3].sum() == pytest.approx(expected, rel=0.25)


def test_a_square_opens_into_a_ring_in_one_symmetric_piece(model):
    square = draw_graphic(RED, lambda draw: draw.rectangle((440, 160, 839, 559), 255))
    ring = draw_graphic(TEAL, lambda draw: draw.ellipse((340, 60, 939, 659), outline=255, width=80))
    morph = model.solve(square, ring)
    for time in (0.3, 0.5, 0.6, 0.8):
        alpha = morph.frame(time)[:, 140:500, 3]
        assert cv2.connectedComponents(np.uint8(alpha > 0.5))[0] == 2
        assert compute_iou(alpha, np.rot90(alpha)) > 0.97


def test_letters_that_two_titles_share_keep_their_shape(model):
    def draw_left_aligned(text):
        font = ImageFont.load_default(180)
        return draw_graphic(RED, lambda draw: draw.text((100, 250), text, 255, font, stroke_width=2))

    a, b = draw_left_aligned("Episode 1"), draw_left_aligned("Episode 48")
    assert compute_iou(model.solve(a, b).frame(0.5)[:, :330, 3], a[:, :330, 3]) > 0.97


def test_a_logo_in_several_colors_rotates_whole(model):
    logo = composite_images(draw_disc(TEAL, 250, 180, 22), draw_title("LF", RED, 200, weight=16))

    def rotate_logo(degrees):
        return cv2.warpAffine(logo, cv2.getRotationMatrix2D((319.5, 179.5), degrees, 1), SIZE)

    morph = model.solve(logo, rotate_logo(70))
    assert morph.diagnostics.strategy == "flat_graphics"
    assert np.abs(morph.frame(0.5) - rotate_logo(35)).sum() < 0.06 * logo.sum()


@BACKDROPS
def test_sprites_travel_on_their_own_paths_past_a_static_title(model, backdrop):
    def draw_shot(time):
        sprite = draw_disc(TEAL, 40 + 540 * time, 30 + 40 * time, 4)
        bar = draw_graphic(RED, lambda draw: draw.text((1100 - 900 * time, 580), "L", 255, font_size=90))
        return composite_images(sprite, bar, draw_title("Hold", RED, 90), backdrop)

    morph = model.solve(draw_shot(0), draw_shot(1))
    assert morph.diagnostics.strategy == "flat_graphics"
    frame, expected = morph.frame(0.5), draw_shot(0.5)
    for region in (np.s_[:100], np.s_[100:260], np.s_[260:]):
        assert np.abs(frame - expected)[region].sum() < 0.25 * np.abs(expected - backdrop)[region].sum()


def test_an_animated_title_stays_crisp_while_it_moves_and_fades(model):
    opacities = 1, 1, 1, 0.7, 0.4
    frames = [
        (draw_title("Harbor", RED, 100, (260 + 14 * index, 150)) * opacity, draw_title("WAVE", TEAL), {})
        for index, opacity in enumerate(opacities)
    ]
    previous = None
    for morph, opacity in zip(model.solve_range(iter(frames)), opacities, strict=True):
        assert morph.diagnostics.strategy == "flat_graphics"
        alpha = morph.frame(0.5)[..., 3] / ((1 + opacity) / 2)
        assert measure_soft_fraction(alpha) < 0.01
        # The midpoint moves half as far as A does.
        assert previous is None or compute_iou(np.roll(previous, 7, axis=1), alpha) > 0.85
        previous = alpha


@pytest.mark.exhaustive
@BACKDROPS
def test_a_sprite_in_footage_keeps_its_own_layer(model, backdrop):
    def draw_shot(time, index):
        sprite = draw_disc(TEAL, 40 + 500 * time + 12 * index, 30 + 40 * time, 6)
        return composite_images(sprite, draw_title("Hold", RED, 90), backdrop)

    frames = ((draw_shot(0, index), draw_shot(1, index), {}) for index in range(4))
    for index, morph in enumerate(model.solve_range(frames)):
        expected = draw_shot(0.5, index)
        errors, ink = np.abs(morph.frame(0.5) - expected), np.abs(expected - backdrop)
        assert all(errors[rows].sum() < 0.25 * ink[rows].sum() for rows in (np.s_[:100], np.s_[100:]))


@pytest.mark.parametrize("size", [(800, 600), (999, 555)])
def test_a_backdrop_is_opaque_although_resizing_rounds_its_alpha(size):
    proxy = Proxy(composite_images(draw_title("Morph", RED, size=size), PAPER))
    config = DEFAULT_CONFIG.graphics
    assert measure_shaded_fraction(proxy, True, config) <= config.max_shaded_fraction


def test_shading_glows_and_soft_shadows_are_not_flat(titles):
    title = titles[0]
    blurred = cv2.GaussianBlur(title, (0, 0), 5)
    shadow = np.roll(blurred, 6, axis=(0, 1)) * np.float32([0, 0, 0, 0.6])
    shaded_images = {
        "glow": composite_images(title, blurred),
        "out of focus": blurred,
        "shadow": composite_images(title, shadow),
        "shadow on paper": composite_images(title, shadow, PAPER),
        "photograph": draw_cutout(CAT, 200, 150, 40),
    }
    config = DEFAULT_CONFIG.graphics
    for name, image in {"flat": title, **shaded_images}.items():
        fraction = measure_shaded_fraction(Proxy(image), bool(image[0, 0, 3]), config)
        assert (fraction > config.max_shaded_fraction) == (name != "flat"), name
