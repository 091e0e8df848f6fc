"""CPU time of one layer of a 1080p frame, with the same formula on the JIT, on OpenCV and on NumPy.

Every back end runs on one thread, in strips of the size that the library uses. See docs/jit.md.
"""

import time
from collections.abc import Callable

import cv2
import numpy as np
from temporary_cache import use_temporary_cache

from morphnode.core.sampling import Array, resize_image
from morphnode.frame import formula, pixels
from morphnode.frame.operations import NUMPY_OPS, SamplingOperations, Value
from morphnode.frame.tint import add_tint
from morphnode.render.jit import run_kernel
from morphnode.render.operations import JitArrayOps
from morphnode.render.strips import STRIP_PIXELS

WIDTH, HEIGHT = 1920, 1080
MAP_SIZE = 256
REPETITIONS = 3


class RemapOps(JitArrayOps):
    """The alternative to the JIT: `cv2.remap` for sampling, and NumPy for arithmetic."""

    def sample(self, image: Value, points: Array, /) -> Array:
        size = np.array(image.shape[1::-1], np.float32)
        return cv2.remap(image, points * size - 0.5, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def render_layer(
    ops: SamplingOperations[Value], grid: Value, a: Value, b: Value, offsets: Value, mix: Value, tint: Value
) -> Value:
    """Upsample the maps, warp both images bilinearly, blend, tint and decode."""
    points_a, points_b = formula.compute_source_points(ops, grid, offsets)
    warped = ops.sample(a, points_a), ops.sample(b, points_b)
    image = pixels.blend_images(ops, *warped, ops.sample(mix, grid), bounded=True)
    return pixels.decode_sqrt(ops, add_tint(ops, image, ops.sample(tint, grid), 1.0))


def make_inputs() -> tuple[Array, ...]:
    """Return the arguments of `render_layer`: noise images, and smooth maps that move them by up to 5%."""
    rng = np.random.default_rng(0)

    def make_map(amplitude: float) -> Array:
        return resize_image(rng.uniform(-amplitude, amplitude, (6, 6, 4)).astype(np.float32), MAP_SIZE)

    coordinates = np.dstack(np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT)))
    grid = ((coordinates + 0.5) / (WIDTH, HEIGHT)).astype(np.float32)
    a, b = rng.random((2, HEIGHT, WIDTH, 4), np.float32)
    a[..., 3] = b[..., 3] = 1
    return grid, a, b, make_map(0.05), make_map(0.1) + np.array([0, 0, 0, 0.5], np.float32), make_map(0.05)


def measure_frame(render: Callable[..., Array], inputs: tuple[Array, ...]) -> tuple[float, Array]:
    """Return the CPU seconds for one frame, and the frame."""
    grid, *images = inputs
    frame = np.ones((HEIGHT, WIDTH, 4), np.float32)
    strip_height = STRIP_PIXELS // WIDTH
    start = time.process_time()
    for top in range(0, HEIGHT, strip_height):
        frame[top : top + strip_height] = render(grid[top : top + strip_height], *images)
    return time.process_time() - start, frame


def main() -> None:
    cv2.setNumThreads(1)
    inputs = make_inputs()
    remap_ops = RemapOps((WIDTH, HEIGHT))
    back_ends: dict[str, Callable[..., Array]] = {
        "JIT": lambda *arguments: run_kernel(render_layer, *arguments),
        "OpenCV and NumPy": lambda *arguments: render_layer(remap_ops, *arguments),
        "NumPy": lambda *arguments: render_layer(NUMPY_OPS, *arguments),
    }
    first_seconds, jit_frame = measure_frame(back_ends["JIT"], inputs)
    print(f"The JIT's first frame, which loads LLVM and compiles: {1000 * first_seconds:.0f} ms")
    for name, render in back_ends.items():
        results = [measure_frame(render, inputs) for _ in range(REPETITIONS)]
        milliseconds = 1000 * min(seconds for seconds, _ in results)
        difference = np.abs(results[0][1] - jit_frame).max()
        print(f"{name:17} {milliseconds:5.0f} ms, largest difference from the JIT {difference:.0e}")


if __name__ == "__main__":
    use_temporary_cache()
    main()
