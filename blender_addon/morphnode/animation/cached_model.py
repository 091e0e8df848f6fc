"""A job's model, which takes solutions, crops and features from the disk cache, and loads only on a miss."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from functools import cached_property, partial
from pathlib import Path

from ..core.canvas import FitMode
from ..core.parallel import map_pair
from ..core.sampling import Array
from ..core.steps import limit_blas_threads
from ..frame.solution import Solution
from ..model.cuda import has_cuda_driver
from ..model.default import get_default_model_path
from ..model.model_file import read_info
from ..model.sessions import Sessions
from ..render import Model
from ..render.plates import Size
from ..solve.cropping.planner import CropPlanner, SubjectLocator
from ..solve.cropping.subject_boxes import SubjectBoxes
from ..solve.features.proxy import Proxy
from ..solve.settings import Settings
from ..solve.solver import Solver
from .job import Job
from .result_cache import ResultCache
from .serialization import deserialize_value, serialize_value

# DINOv2 and SAM's image encoder, whose outputs a solve with other settings can reuse.
CACHED_GRAPHS = ("features", "embedder")


class CachedModel(Model):
    """The model of `job`. Without `use_cache` it loads at once, and neither reads nor writes the cache."""

    log_warnings = False

    def __init__(self, job: Job, use_cache: bool) -> None:
        self._path = job.model or get_default_model_path()
        self._device = job.device
        self.info = read_info(self._path)
        self._solver: Solver | None = None
        self._load_callbacks: list[Callable[[Solver], None]] = []
        may_use_cuda = job.device == "cuda" or (job.device == "auto" and has_cuda_driver())
        self.results = ResultCache(self._path, may_use_cuda, is_enabled=use_cache)
        # Only loading tells whether CUDA works, and a failure must be reported on a hit too.
        if may_use_cuda or not use_cache:
            self._load_solver()

    @property
    def solver(self) -> Solver:  # type: ignore[override]
        return self._solver or self._load_solver()

    @property
    def provider(self) -> str:
        return self._solver.provider if self._solver else "CPU"

    def call_when_loaded(self, callback: Callable[[Solver], None]) -> None:
        """Call `callback` now if the networks are loaded, or else when they are."""
        if self._solver:
            callback(self._solver)
        else:
            self._load_callbacks.append(callback)

    def create_crop_planner(self, canvas_size: Size, fit: FitMode = "fill") -> CropPlanner:
        return CropPlanner(_CachedSubjectLocator(self), canvas_size, fit)

    def _solve_images(self, a: Array, b: Array, settings: Settings) -> Solution:
        if not self.results.is_enabled:
            return _make_maps_contiguous(self.solver.solve(a, b, settings))
        with limit_blas_threads():
            proxies = [(proxy.linear, proxy.aspect) for proxy in map_pair(Proxy, (a, b))]
        return self.results.get_or_compute(
            ("solution", proxies, settings),
            lambda: _remove_diagnostics(_make_maps_contiguous(self.solver.solve(a, b, settings))),
            self,
        )

    def _load_solver(self) -> Solver:
        create_sessions = partial(_CachedSessions, self.results)
        self._solver = Solver(self._path, self._device, create_sessions=create_sessions)
        self.results.disable_if_model_changed()
        for callback in self._load_callbacks:
            callback(self._solver)
        return self._solver


class _CachedSessions(Sessions):
    def __init__(self, results: ResultCache, path: Path, graphs: Mapping[str, bytes], device: str) -> None:
        super().__init__(path, graphs, device)
        self._results = results

    def run(self, name: str, **inputs: Array) -> list[Array]:
        run_graph = partial(super().run, name, **inputs)
        if name not in CACHED_GRAPHS:
            return run_graph()
        return self._results.get_or_compute(("graph", name, *inputs.items()), run_graph, self)


class _CachedSubjectLocator(SubjectLocator):
    def __init__(self, model: CachedModel) -> None:
        self._model = model

    @property
    def is_available(self) -> bool:
        return "features" in self._model.info.graph_names

    def locate_subject(self, proxy: Proxy, mask: Array | None = None) -> SubjectBoxes | None:
        return self._model.results.get_or_compute(
            ("subject boxes", proxy.linear, proxy.aspect, mask),
            lambda: self._locator.locate_subject(proxy, mask),
            self._model,
        )

    @cached_property
    def _locator(self) -> SubjectLocator:
        return SubjectLocator(self._model.solver)


def _make_maps_contiguous(solution: Solution) -> Solution:
    """Give the layers' arrays the memory layout of cached ones, on which the order of a sum can depend."""
    return replace(solution, layers=deserialize_value(serialize_value(solution.layers)))


def _remove_diagnostics(solution: Solution) -> Solution:
    """Return a plain `Solution`. The diagnostics hold rendered midpoints, which must not be stored."""
    return Solution(**{field.name: getattr(solution, field.name) for field in fields(Solution)})
