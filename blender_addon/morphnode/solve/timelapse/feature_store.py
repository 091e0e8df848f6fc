"""Keeping DINOv2's outputs for whole images, so that solving their crops does not run it again.

The common crop is known only after the last image, so until then the outputs stay in a temporary file.
"""

import tempfile
import threading
from pathlib import Path

import numpy as np

from ...core.atomic import report_write_errors
from ...core.placement import transform_points
from ...core.sampling import Array, sample_bilinear
from ..features.image_features import PATCH_GRID_SIZE, ImageFeatures, get_patch_centers, normalize_descriptors

# A crop that spans fewer patches a side has too little detail, and needs a run of its own.
MIN_PATCH_COUNT = 12


class FeatureStore:
    """0.8 MB an image, in a file that is deleted when it is closed or the process ends. It is thread-safe."""

    def __init__(self) -> None:
        self._directory = Path(tempfile.gettempdir())
        with report_write_errors(self._directory):
            self._file = tempfile.TemporaryFile(prefix="morphnode", buffering=0)  # noqa: SIM115
        self._offsets: dict[int, int] = {}
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._file.close()
            self._offsets.clear()

    def write_features(self, index: int, features: ImageFeatures) -> None:
        # The saliency is scaled to a mean of 1, where half floats are precise.
        values = np.c_[features.descriptors, features.saliency.ravel() * features.saliency.size]
        with self._lock, report_write_errors(self._directory):
            offset = self._file.seek(0, 2)
            np.save(self._file, values.astype(np.float16))
            self._offsets[index] = offset

    def read_crop(self, index: int, to_image: Array) -> tuple[Array, Array] | None:
        """Return the descriptors (1, P * P, C) and the saliency (1, P * P) of a crop of image `index`.

        `to_image` (3, 3) takes canvas units to image units. None means that the backbone must run.
        """
        points = transform_points(to_image, get_patch_centers()).astype(np.float32)
        patch_count = np.linalg.norm(to_image[:2, :2], axis=0).min() * PATCH_GRID_SIZE
        with self._lock:
            if (
                index not in self._offsets
                or patch_count < MIN_PATCH_COUNT
                or np.abs(points - 0.5).max() > 0.5
            ):
                return None
            self._file.seek(self._offsets[index])
            values = np.load(self._file).astype(np.float32)
        values = sample_bilinear(values.reshape(PATCH_GRID_SIZE, PATCH_GRID_SIZE, -1), points)
        saliency = values[None, :, -1] + np.float32(1e-9)
        return normalize_descriptors(values[None, :, :-1]), saliency / saliency.sum()
