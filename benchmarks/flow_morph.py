"""The peer for speed comparisons: OpenCV's DIS optical flow both ways, and 8-bit frames.

Usage: python benchmarks/flow_morph.py A B DIRECTORY FRAME_COUNT
It imports nothing of morphnode's, so that its time is its own.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray


class Flow:
    """Forward and backward flow, each (H, W, 2) in pixels, between two 8-bit gray images."""

    def __init__(self, a: NDArray[np.uint8], b: NDArray[np.uint8]) -> None:
        matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        self.forward, self.backward = matcher.calc(a, b, None), matcher.calc(b, a, None)
        self._grid = np.ascontiguousarray(np.indices(a.shape, np.float32)[::-1].transpose(1, 2, 0))

    def warp_pair(self, a: NDArray, b: NDArray, time: float, interpolation: int) -> list[NDArray]:
        """Warp both images to `time`. Each flow is defined only at its own end, so the maps blend both."""
        remaining = 1 - time
        displacement = cv2.addWeighted(self.forward, remaining, self.backward, -time, 0)
        maps = (cv2.scaleAdd(displacement, weight, self._grid) for weight in (-time, remaining))
        return [
            cv2.remap(image, sources, None, interpolation, borderMode=cv2.BORDER_REFLECT)
            for image, sources in zip((a, b), maps, strict=True)
        ]


def main(path_a: str, path_b: str, directory: str, frame_count: str) -> None:
    a, b = cv2.imread(path_a), cv2.imread(path_b)
    flow = Flow(*(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in (a, b)))
    Path(directory).mkdir(parents=True, exist_ok=True)
    for number, time in enumerate(np.linspace(0, 1, int(frame_count)).tolist(), 1):
        warped_a, warped_b = flow.warp_pair(a, b, time, cv2.INTER_CUBIC)
        cv2.imwrite(f"{directory}/{number:04}.png", cv2.addWeighted(warped_a, 1 - time, warped_b, time, 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
