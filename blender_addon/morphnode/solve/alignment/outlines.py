"""The rows that bring two outlines together, where both sides are the same kind of thing."""

import numpy as np

from ...core.sampling import Array, gaussian_blur, resize_image
from ...frame.fields import HalfwayField
from ...model.sessions import Sessions
from .layer_inputs import LayerInputs
from .objective import SplineDomain
from .photometric import build_alpha_rows, build_target_rows, warp_to_halfway
from .similarity import measure_cosines
from .stn import refine_outlines

# Relative to the matcher's rows: the weight of the alphas' difference, and that of the STN's own field.
ALPHA_WEIGHT = 12000.0
TARGET_WEIGHT = 600.0
# The loss of cosine similarity, against a patch's best match, that leaves an outline 1/e of its weight. It
# holds around a head, where the descriptors tell an ear from hair. Elsewhere it is 1.
KIND_TOLERANCE = 0.09


class OutlineMatch:
    """The STN's match of a layer's two cutouts, starting from `field` (n, n, 2), and the weights of its rows.

    head_mask: (n, n, 1), 1 on and around a head.
    rigidity: (n, n, 1), 0 where the outlines must coincide whatever lies inside them.
    `initial_rows` are linearized about the STN's field.
    """

    def __init__(
        self,
        sessions: Sessions,
        inputs: LayerInputs,
        domain: SplineDomain,
        head_mask: Array,
        rigidity: Array,
        field: HalfwayField,
    ) -> None:
        assert inputs.cutouts
        self._domain = domain
        self._alphas = [
            gaussian_blur(np.ascontiguousarray(cutout[..., 3:]), 1 / domain.size) for cutout in inputs.cutouts
        ]
        self._priority = 1 - rigidity
        target = refine_outlines(sessions, inputs.cutouts, field)

        regret = resize_image(_measure_regret(inputs, target), domain.size)
        is_same_kind = np.exp(-np.square(regret) * np.maximum(head_mask / KIND_TOLERANCE**2, 1))
        self._weights = np.maximum(is_same_kind, 4 * self._priority - 2)
        self._weights *= inputs.compute_visibility(field) * inputs.compute_visibility(target)
        # The STN also shrinks what only one side has, which alphas that are far apart give no gradient for.
        union = np.maximum(*warp_to_halfway(self._alphas, target, domain.size))
        self._target_rows = build_target_rows(domain, target) * (TARGET_WEIGHT * self._priority**2 * union)
        self.initial_rows = self.build_rows(target)

    def build_rows(self, field: HalfwayField) -> Array:
        """Return the (n, n, 5) rows, linearized about `field`."""
        min_agreement = resize_image(self._priority, len(self._alphas[0]))
        alpha_rows = build_alpha_rows(self._domain, self._alphas, field, min_agreement)
        return (self._target_rows + ALPHA_WEIGHT * alpha_rows) * self._weights


def _measure_regret(inputs: LayerInputs, field: HalfwayField) -> Array:
    """Return (P, P, 1): by how much each two patches that `field` pairs are less similar than they could be.

    That is the cosine similarity of the better of their best matches anywhere, minus their own. It is low for
    a coat and a shirt, which have no better match, and high for a neck and hair.
    """
    a, b = inputs.patches
    cosines = a.descriptors @ b.descriptors.T
    best_cosines = [cosines.max(axis=axis).reshape(a.weights.shape) for axis in (1, 0)]
    best_cosine = np.maximum(*warp_to_halfway(best_cosines, field))
    return np.maximum(best_cosine - measure_cosines(a, b, field)[..., None], 0)
