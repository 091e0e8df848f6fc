"""What belongs to a subject: the foreground prior, loose hair, contact shadows and unpaired subjects."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from skimage import data
from synthetic_shots import CAT, FACE, GRAVEL, HEIGHT, LAWN, WIDTH, composite_images, decode_srgb, draw_cutout

from morphnode.core.color import to_display
from morphnode.core.morphology import compute_iou
from morphnode.model.default import get_default_model_path
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.features.subject import OutlineSource, SubjectCues
from morphnode.solve.plan import Matte
from morphnode.solve.segmentation.cosegmentation import cosegment_pair
from morphnode.solve.segmentation.gaps import remove_gaps
from morphnode.solve.segmentation.instances import find_instances, find_subjects
from morphnode.solve.segmentation.mattes import mask_to_alpha
from morphnode.solve.solver import Solver


@pytest.fixture(scope="module")
def extract_features():
    solver = Solver(get_default_model_path(), "cpu")
    return lambda image: solver.pipeline.features.extract_image(solver.create_proxy(image))


def draw_backdrop():
    """A studio backdrop whose gradient keeps it from being keyed as one color."""
    levels = np.linspace(0.45, 0.7, HEIGHT, dtype=np.float32)[:, None] * np.ones(WIDTH, np.float32)
    return cv2.cvtColor(levels, cv2.COLOR_GRAY2RGBA)


def draw_head(x):
    """Return a face with single strands that stand out from its outline, over transparency."""
    strands = np.zeros((HEIGHT, WIDTH), np.uint8)
    for angle in np.linspace(-1.3, 1.3, 7):
        tip = np.array([x, 190]) + (84, 100) * np.array([np.sin(angle), -np.cos(angle)])
        cv2.line(strands, (x, 190), np.int32(tip).tolist(), 255, 1, cv2.LINE_AA)
    return composite_images(
        draw_cutout(FACE, x, 190, 85), strands[..., None] * np.float32([0, 0, 0, 1 / 400])
    )


def measure_fine_detail(image):
    gray = np.uint8(255 * to_display(image)[..., 1].clip(0, 1))
    return np.abs(np.int16(cv2.medianBlur(gray, 11)) - gray) > 5


@pytest.mark.parametrize("has_learnt_prior", [True, False], ids=["format 3", "format 2"])
def test_a_matte_takes_a_persons_hair_and_clothes(extract_features, has_learnt_prior):
    image = extract_features(decode_srgb(data.astronaut()[:, :380]))
    image = image if has_learnt_prior else replace(image, foreground_prior=None)
    alpha = cv2.resize(
        cosegment_pair((image, image), (None, None), DEFAULT_CONFIG.mask).mattes[0].alpha, (380, 512)
    )
    hair, face, sleeve, chest, flag, wall = (45, 220), (120, 225), (330, 55), (320, 200), (100, 40), (60, 330)
    assert min(alpha[point] for point in (hair, face, sleeve, chest)) > 0.9
    assert max(alpha[flag], alpha[wall]) < 0.1


def test_a_faint_texture_is_not_keyed_as_a_plain_backdrop():
    texture = cv2.resize(np.float32(data.gravel() / 255), (128, 128), interpolation=cv2.INTER_AREA)
    for contrast, expected in ((0.03, OutlineSource.BACKDROP), (0.3, None)):
        image = cv2.cvtColor(0.5 + contrast * texture, cv2.COLOR_GRAY2RGBA)
        image[48:80, 48:80, :3] = 0.1
        assert SubjectCues.from_image(image).outline is expected


def test_loose_hair_travels_with_its_head(model):
    a, b = (
        composite_images(head, draw_backdrop()) for head in (draw_head(100), draw_cutout(CAT, 385, 190, 85))
    )
    morph = model.solve(a, b, layers=2)
    assert measure_fine_detail(morph.frame(0.5))[:, :130].sum() == 0
    is_outside = draw_cutout(FACE, 114, 190, 91)[..., 3] == 0
    assert (measure_fine_detail(morph.frame(0.05)) & is_outside).sum() > 40, "the strands were erased"


def test_the_backdrop_between_strands_is_keyed_out_and_a_highlight_is_not(extract_features):
    backdrop = draw_backdrop()
    head = draw_head(240) * np.float32([0.15, 0.15, 0.15, 1])
    image = composite_images(head, backdrop)
    image[150:158, 236:244] = backdrop[150:158, 236:244]
    enclosing = mask_to_alpha(draw_cutout(FACE, 240, 190, 95)[..., 3])
    alpha = remove_gaps(extract_features(image), enclosing, DEFAULT_CONFIG.mask)
    expected = mask_to_alpha(head[..., 3])
    assert compute_iou(enclosing, expected) < 0.85 < 0.93 < compute_iou(alpha, expected)
    assert cv2.resize(alpha, (WIDTH, HEIGHT))[154, 240] > 0.99


def test_a_contact_shadow_travels_and_leaves_no_pale_patch(model):
    product_shot = np.full((400, 480, 3), 255, np.uint8)
    cv2.ellipse(product_shot, ((220, 346), (380, 16), 0), (150,) * 3, -1)
    product_shot = cv2.GaussianBlur(product_shot, (0, 0), 4)
    product_shot[30:358, 40:440][~data.horse()] = (120, 60, 30)
    photograph = cv2.resize(composite_images(draw_cutout(CAT, 270, 110, 90), LAWN), (480, 400))
    morph = model.solve(decode_srgb(product_shot), photograph, layers=2)
    assert morph.mattes[0][170, 220] > 0.99
    shadow, backdrop = morph.mattes[0][(346, 366), 220]
    assert 0.1 < shadow < 0.8 and backdrop < 0.02
    # A shadow that stayed behind would darken the ground, and an opaque one would lighten the lawn.
    ground = morph.frame(0.5)[325:375, 60:380, 1].mean(axis=1)
    assert np.ptp(ground) < 0.15 * ground.mean()


def test_an_unpaired_subject_dissolves_in_place(model):
    a = composite_images(draw_cutout(FACE, 110, 90, 70), draw_cutout(CAT, 360, 230, 70), GRAVEL)
    morph = model.solve(a, composite_images(draw_cutout(FACE, 130, 230, 70), LAWN), layers=2)
    points = np.array([(110, 90), (360, 230)])
    assert np.abs(morph.track(points, 1) - points - [(20, 140), (0, 0)]).max() < 4


def test_two_people_who_touch_are_separate_subjects(extract_features):
    astronaut = extract_features(decode_srgb(data.astronaut()[:, :380]))
    matte = cosegment_pair((astronaut, astronaut), (None, None), DEFAULT_CONFIG.mask).mattes[0]
    assert len(find_subjects(astronaut, matte, DEFAULT_CONFIG.instances)) == 1

    cutout = astronaut.proxy.apply_matte(matte.alpha).linear
    people = [
        cv2.warpAffine(
            cutout * np.float32(tint), np.float32([[0.5, 0, left], [0, 0.62, top]]), (WIDTH, HEIGHT)
        )
        for left, top, tint in ((40, 45, (1, 1, 1, 1)), (215, 60, (0.6, 0.8, 1, 1)))
    ]
    couple = Matte(mask_to_alpha(composite_images(*people)[..., 3]))
    assert len(find_instances(couple, DEFAULT_CONFIG.instances)) == 1
    subjects = find_subjects(
        extract_features(composite_images(*people, LAWN)), couple, DEFAULT_CONFIG.instances
    )
    assert len(subjects) == 2
    for person in people:
        assert max(compute_iou(subject.alpha, mask_to_alpha(person[..., 3])) for subject in subjects) > 0.85
