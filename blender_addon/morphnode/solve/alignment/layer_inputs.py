"""What the alignment of one layer takes from the two images, in the coordinates of its pose boxes."""

from typing import NamedTuple

import numpy as np

from ...core.parallel import map_pair
from ...core.sampling import Array, gaussian_blur, get_pixel_grid, resize_image, sample_bilinear
from ...frame.fields import HalfwayField
from ...model.sessions import Sessions
from ..config import SolverConfig
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures, PatchFeatures, extract_features
from ..features.proxy import PROXY_SIZE, Proxy
from ..features.subject import OutlineSource, SubjectCues
from ..plan import LayerPlan
from ..settings import Settings
from .objective import get_isotropic_shape
from .photometric import warp_to_halfway
from .pose import CANVAS_BOX, PoseBox, PoseBoxes, estimate_pose_boxes
from .stn import StnView

# The weight of the patches outside a matte, if they show a background that is a hint of the subject's pose.
CONTEXT_WEIGHT = 0.1


class LayerInputs(NamedTuple):
    """One layer of A and of B. Images are (2n, 2n, C), over `boxes`, whose width over height is `aspect`.

    proxies: the whole images, on the canvas.
    saliencies: (P, P, 1), as in `ImageFeatures`.
    views: the STN's inputs.
    cutouts: display images with the layer's outline as their alpha, or None if it has no outline.
    masks: where the layer's pixels may move the field, from 0 to 1.
    has_exact_outline: whether the outline comes from alpha or a key, rather than from segmentation.
    skins: the probability of skin inside the masks. It is empty if the model has no skin segmenter.
    """

    proxies: tuple[Proxy, Proxy]
    canvas_aspect: float
    boxes: PoseBoxes
    patches: tuple[PatchFeatures, PatchFeatures]
    saliencies: tuple[Array, Array]
    views: tuple[StnView, StnView]
    cutouts: list[Array] | None
    masks: list[Array]
    has_exact_outline: bool
    skins: list[Array]

    @property
    def aspect(self) -> float:
        width, height = self.boxes[0].measure_sides(self.canvas_aspect)
        return float(width / height)

    @property
    def shape(self) -> Array:
        return get_isotropic_shape(self.aspect)

    @property
    def field_size(self) -> int:
        """The side of the STN's field, which is also the grid of the objective's dense rows."""
        return len(self.views[0].image) // 2

    def compute_visibility(self, field: HalfwayField) -> Array:
        """Return (n, n, 1), from 0 to 1: whether both images are known at the points that `field` pairs.

        Beyond the frame, an image is unknown only where the layer reaches the border.
        """
        grid = get_pixel_grid(len(field))
        visibility = np.ones_like(field[..., :1])
        for box, mask, sign in zip(self.boxes, self.masks, (-1, 1), strict=True):
            points = grid + sign * field
            is_outside = 1 - box.compute_visibility(points)[..., None]
            dilated_mask = np.minimum(4 * resize_image(mask, PATCH_GRID_SIZE // 2), 1)
            visibility *= 1 - is_outside * sample_bilinear(dilated_mask, points)
        return visibility

    def compute_shared_mask(self, field: HalfwayField) -> Array:
        """Return (n, n, 1), from 0 to 1: whether those points are also inside both masks."""
        return np.minimum(*warp_to_halfway(self.masks, field, len(field))) * self.compute_visibility(field)


def prepare_layer_inputs(
    sessions: Sessions,
    size: int,
    features: tuple[ImageFeatures, ImageFeatures],
    plan: LayerPlan,
    settings: Settings,
    config: SolverConfig,
) -> LayerInputs:
    """Return the inputs for the layer of `plan`. `size` is the side of the STN's images, in pixels."""
    a, b = features
    aspect = settings.aspect or a.proxy.aspect
    cues = [image.cues.with_mask(mask) for image, mask in zip(features, settings.masks, strict=True)]
    proxies = images = mattes_applied = a.proxy, b.proxy
    if plan.mattes is not None:
        mattes_applied = map_pair(Proxy.apply_matte, proxies, np.moveaxis(plan.mattes, -1, 0))
    has_alpha = all(image_cues.outline is OutlineSource.ALPHA for image_cues in cues)
    is_cutout = plan.mattes is not None or (has_alpha and not settings.has_mask)
    boxes = None
    if is_cutout:
        displays = map_pair(Proxy.get_display_image, mattes_applied, (size, size))
        patches = _mask_patches(a, mattes_applied[0], 0), _mask_patches(b, mattes_applied[1], 0)
        boxes = estimate_pose_boxes(displays, patches, aspect, config.alignment.pose)

    if boxes:
        images = mattes_applied = map_pair(_crop_proxy, mattes_applied, boxes)
        a, b = map_pair(lambda cutout: extract_features(sessions, cutout, config.subject), images)
        patches = _mask_patches(a, images[0], 0), _mask_patches(b, images[1], 0)
    elif plan.mattes is not None:
        # A background that matches would hold the subject back.
        images = mattes_applied if plan.is_same_scene else proxies
        outside_weight = 0 if plan.is_same_scene else CONTEXT_WEIGHT
        patches = (
            _mask_patches(a, mattes_applied[0], outside_weight),
            _mask_patches(b, mattes_applied[1], outside_weight),
        )
    else:
        patches = a.get_patch_features(settings.mask_a), b.get_patch_features(settings.mask_b)
    boxes = boxes or (CANVAS_BOX, CANVAS_BOX)

    has_exact_outline = all(image_cues.outline for image_cues in cues)
    cutouts = [proxy.get_display_image(size) for proxy in mattes_applied]
    masks = [_get_user_mask(image_cues, size) for image_cues in cues]
    if is_cutout:
        masks = [np.ascontiguousarray(cutout[..., 3:]) for cutout in cutouts]
    elif has_exact_outline:
        cutouts = list(map(SubjectCues.remove_backdrop, cues, cutouts))
        masks = [mask * cutout[..., 3:] for mask, cutout in zip(masks, cutouts, strict=True)]
    view_a, view_b = (
        create_view(
            image.get_display_image(size),
            box,
            image_patches.descriptors.reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE, -1),
        )
        for image, box, image_patches in zip(images, boxes, patches, strict=True)
    )
    skins = [
        resize_image(image.cues.skin, size) * mask
        for image, mask in zip((a, b), masks, strict=True)
        if image.cues.skin is not None
    ]
    has_outline = is_cutout or has_exact_outline
    return LayerInputs(
        proxies,
        aspect,
        boxes,
        patches,
        (a.saliency, b.saliency),
        (view_a, view_b),
        cutouts if has_outline else None,
        masks,
        has_exact_outline,
        skins,
    )


def create_view(image: Array, box: PoseBox, descriptors: Array) -> StnView:
    """Return the STN's input for a display `image` of `box`, which has (P, P, C) `descriptors`."""
    visibility = box.compute_visibility(get_pixel_grid(len(image) // 2))
    return StnView(image, resize_image(visibility[..., None], len(image)), descriptors)


def _get_user_mask(cues: SubjectCues, size: int) -> Array:
    return np.ones((size, size, 1), np.float32) if cues.mask is None else resize_image(cues.mask, size)


def _crop_proxy(proxy: Proxy, box: PoseBox) -> Proxy:
    return proxy.with_image(box.crop_image(proxy.resize_to_square(), PROXY_SIZE))


def _mask_patches(image: ImageFeatures, cutout: Proxy, outside_weight: float) -> PatchFeatures:
    """Return the patches of `image`, with weights outside `cutout` scaled by `outside_weight`."""
    descriptors, weights = image.get_patch_features()
    alpha = resize_image(np.ascontiguousarray(cutout.linear[..., 3:]), PATCH_GRID_SIZE)
    coverage = np.minimum(3 * gaussian_blur(alpha, 0.5 / PATCH_GRID_SIZE), 1)
    return PatchFeatures(descriptors, weights * (coverage + outside_weight + 1e-5))
