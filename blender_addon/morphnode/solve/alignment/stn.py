"""Running the STN, which predicts dense correspondences from an approximate halfway field."""

from typing import NamedTuple

import numpy as np

from ...core.sampling import Array, resize_image
from ...frame.fields import HalfwayField
from ...model.model_file import MATCHER_GRAPH
from ...model.sessions import Sessions, to_nchw, to_nhwc
from ..features.image_features import CELLS_PER_PATCH


class StnView(NamedTuple):
    """One side of the STN's input.

    image: (2n, 2n, 4) display image.
    visibility: (2n, 2n, 1), 0 where `image` is a crop that extends beyond the frame, and otherwise 1.
    descriptors: (P, P, C) patch descriptors of the same region.
    """

    image: Array
    visibility: Array
    descriptors: Array


def predict_correspondences(
    sessions: Sessions, views: tuple[StnView, StnView], field: HalfwayField
) -> tuple[HalfwayField, Array]:
    """Return the STN's refinement of `field` (n, n, 2), and its confidence (n, n, 1) from 0 to 1."""
    if not sessions.has_graph(MATCHER_GRAPH):
        return refine_outlines(sessions, [view.image for view in views], field), np.ones_like(field[..., :1])
    size = CELLS_PER_PATCH * len(views[0].descriptors)
    initial_field = resize_image(field, size)
    outputs = sessions.run(
        MATCHER_GRAPH,
        images=np.concatenate([to_nchw(resize_image(view.image, 2 * size)) for view in views]),
        visibility=np.concatenate([to_nchw(resize_image(view.visibility, size)) for view in views]),
        features=np.concatenate([to_nchw(view.descriptors) for view in views]),
        field=to_nchw(initial_field),
    )
    refined, confidence = (to_nhwc(output)[0] for output in outputs)
    update = resize_image(refined - initial_field, len(field))
    return HalfwayField(field + update), resize_image(confidence, len(field))


def refine_outlines(sessions: Sessions, cutouts: list[Array], field: HalfwayField) -> HalfwayField:
    """Return `field` (n, n, 2) refined so that the outlines of two (2n, 2n, 4) `cutouts` coincide."""
    (refined,) = sessions.run("stn", a=to_nchw(cutouts[0]), b=to_nchw(cutouts[1]), field=to_nchw(field))
    return HalfwayField(to_nhwc(refined)[0])
