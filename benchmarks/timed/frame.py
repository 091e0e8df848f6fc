"""The CPU time of each step of an 8-bit PNG frame in two layers, on one thread as in the command line."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from morphnode import Model, read_picture
from morphnode.animation.memory import retain_freed_memory
from morphnode.media.encoding import Encoding
from morphnode.media.png import write_png
from morphnode.render import renderer
from morphnode.render.strips import disable_strip_threads

from . import Row, Workload

FRAME_COUNT = 24


def measure_rows(workload: Workload) -> Iterator[Row]:
    retain_freed_memory()
    morph = Model(workload.model).solve(*map(read_picture, workload.pair), layers=2)
    disable_strip_threads()
    seconds: Counter[str] = Counter()

    def time_step(label: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call_and_time(*arguments: Any, **keywords: Any) -> Any:
            start = time.thread_time()
            result = function(*arguments, **keywords)
            seconds[label] += time.thread_time() - start
            return result

        return call_and_time

    def bind_timed_kernel(bind: Callable[..., Any], function: Any, layer: Any, *arguments: Any) -> Any:
        label = "Blend a static layer" if layer.spec.is_static else "Warp and blend a layer"
        return time_step(label, bind(function, layer, *arguments))

    def write_frames(frame_count: int) -> None:
        for frame_time in np.linspace(0, 1, frame_count + 2)[1:-1].tolist():
            samples = morph.frame(frame_time, encode=Encoding(alpha=False))
            path = workload.directory / f"{frame_time}.png"
            time_step("Filter, compress and write", write_png)(path, samples)

    write_frames(1)
    seconds.clear()
    maps_step = time_step("Low-resolution maps", renderer.FrameRenderer.__init__)
    with (
        patch.object(renderer, "BoundKernel", partial(bind_timed_kernel, renderer.BoundKernel)),
        patch.object(renderer.FrameRenderer, "__init__", maps_step),
        patch.object(Encoding, "_encode_image", time_step("Encode as sRGB", Encoding._encode_image)),
    ):
        time_step("A PNG frame, in CPU time", write_frames)(FRAME_COUNT)
    total, *steps = seconds.most_common()
    remainder = "Other Python calls and copies", total[1] - sum(step_seconds for _, step_seconds in steps)
    for label, step_seconds in (total, *steps, remainder):
        yield Row(label, f"{1000 * step_seconds / FRAME_COUNT:.1f} ms")
