"""Connected components of binary masks."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from morphnode.core.morphology import find_holes, label_components


@given(st.integers(0, 1000), st.floats(0, 1))
def test_component_labels_match_opencv(seed, density):
    mask = np.random.default_rng(seed).random((24, 24)) < density
    label_count, expected = cv2.connectedComponents(mask.astype(np.uint8), connectivity=4)
    actual = label_components(mask)
    assert actual.max() == label_count - 1 == len(set(zip(actual[mask], expected[mask], strict=True)))


def test_holes_exclude_background_that_touches_border():
    mask = np.pad(np.ones((5, 5), bool), 1)
    mask[2, 2] = mask[4, 4:] = False
    assert np.argwhere(find_holes(mask)).tolist() == [[2, 2]]
