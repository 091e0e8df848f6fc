"""The library: solving, solving again after an edit, tracking guides and drawing frames."""

from collections.abc import Iterator
from functools import partial
from statistics import median

import numpy as np

from morphnode import Guides, Model, SubjectClick, follow_guides
from morphnode.core.parallel import map_pair
from morphnode.media import read_picture
from morphnode.model.model_file import read_model
from morphnode.model.sessions import Sessions, to_nchw
from morphnode.solve.features import proxy

from . import Row, Workload, compute_medians, measure_seconds

TRACKED_FRAME_COUNT = 24
REPEAT_COUNT = 5


def measure_rows(workload: Workload) -> Iterator[Row]:
    a, b = (read_picture(path).pixels for path in workload.pair)
    model = Model(workload.model)
    solve = partial(model.solve, layers=2)
    sessions = Sessions(workload.model, read_model(workload.model)[1])
    images = [to_nchw(proxy.Proxy(plate).get_display_image(proxy.PROXY_SIZE)) for plate in (a, b)]

    def run_backbones() -> None:
        for name in ("features", "embedder"):
            map_pair(lambda name, tensor: sessions.run(name, picture=tensor), (name, name), images)

    def make_uncached_pair(shift: int) -> list[np.ndarray]:
        """A model caches each image's features, so each timed solve gets a new pair."""
        return [np.roll(plate, shift, 1) for plate in (a, b)]

    run_backbones()
    morph = solve(a, b)
    first_seconds, backbone_seconds = compute_medians(
        [
            (measure_seconds(solve, *make_uncached_pair(1 + n)), measure_seconds(run_backbones))
            for n in range(REPEAT_COUNT)
        ]
    )
    yield Row(f"Library: solve, on {model.provider}", f"{first_seconds:.2f} s", "1.5 s")
    yield Row(
        "… over the two backbones alone",
        f"{first_seconds / backbone_seconds:.2f} ({backbone_seconds:.2f} s)",
        "1.3",
    )
    one_layer_seconds = median(
        measure_seconds(model.solve, *make_uncached_pair(-1 - n), layers=1) for n in range(REPEAT_COUNT)
    )
    yield Row("… solve with `layers=1`", f"{one_layer_seconds:.2f} s")

    solve(a, b)
    point = np.array(morph.size)[None] / 2
    correspondence = morph.track(point, 1)
    guide_seconds = median(
        measure_seconds(solve, a, b, guides=np.stack([point, correspondence + 4 * n], 1))
        for n in range(REPEAT_COUNT)
    )
    yield Row("… after moving a guide", f"{guide_seconds:.2f} s", "0.15 s")
    yield Row("… as a fraction of a first solve", f"{guide_seconds / first_seconds:.2f}", "0.1")

    # Along the right edge, where each click adds a part.
    clicks = [SubjectClick("b", np.array([0.95, y]) * workload.size) for y in (0.1, 0.5, 0.9)]
    click_seconds = median(
        measure_seconds(solve, a, b, guides=Guides(clicks=clicks[:count])) for count in (1, 2, 3)
    )
    yield Row("… after a subject click", f"{click_seconds:.2f} s")
    shots = ((np.roll(a, shift, 1), np.roll(b, shift, 1)) for shift in range(TRACKED_FRAME_COUNT))
    tracking_seconds = measure_seconds(follow_guides, workload.make_guides(), shots, TRACKED_FRAME_COUNT)
    yield Row(
        "`follow_guides`, nine guides, frames a second", f"{TRACKED_FRAME_COUNT / tracking_seconds:.0f}"
    )

    yield Row("The first `Morph.frame`, which compiles", f"{measure_seconds(morph.frame, 0.5):.2f} s")
    frame = median(measure_seconds(morph.frame, step / 31) for step in range(1, 31))
    yield Row("`Morph.frame`, frames a second", f"{1 / frame:.0f}", "30 at 1080p")
    one_layer_morph = model.solve(a, b, layers=1)
    frame = median(measure_seconds(one_layer_morph.frame, step / 31) for step in range(1, 31))
    yield Row("… with `layers=1`", f"{1 / frame:.0f}")
    yield Row(
        "`Morph.passes`", f"{median(measure_seconds(morph.passes, step / 4) for step in (1, 2, 3)):.2f} s"
    )
