"""The entry point of a solve: a loaded model, with its caches."""

from collections.abc import Callable, Mapping
from pathlib import Path

from ..core.errors import MorphError
from ..core.parallel import map_pair
from ..core.sampling import Array
from ..core.steps import Steps, limit_blas_per_step, limit_blas_threads, run_steps, scale_progress
from ..model.model_file import SEGMENTER_GRAPHS, read_model
from ..model.sessions import Sessions
from .config import DEFAULT_CONFIG, SolverConfig
from .diagnostics import DiagnosedSolution
from .features.cache import ProxyCache
from .features.proxy import Proxy
from .paper import PaperPipeline
from .pipeline import GeneralPipeline, Pipeline, ProxyPair
from .settings import Settings

__all__ = ["Settings", "Solver"]


class Solver:
    """Images are (H, W, 4), scene-linear Rec.709, premultiplied, and already placed on one canvas.

    The features of recent images are cached, so a solve in which only guides changed is fast.
    """

    def __init__(
        self,
        path: Path | str,
        device: str = "auto",
        config: SolverConfig = DEFAULT_CONFIG,
        create_sessions: Callable[[Path, Mapping[str, bytes], str], Sessions] = Sessions,
    ) -> None:
        self.info, graphs = read_model(Path(path))
        self.sessions = create_sessions(Path(path), graphs, device)
        pipeline_type = PaperPipeline if self.info.preset == "paper" else GeneralPipeline
        self.pipeline: Pipeline = pipeline_type(self.sessions, self.info, config)
        self._proxies = ProxyCache()

    @property
    def provider(self) -> str:
        """Where the networks run: "CUDA" or "CPU"."""
        return self.sessions.provider

    def load_segmenter(self) -> None:
        """Load SAM now, rather than when a photograph first needs it. Any thread may call this."""
        if self.pipeline.has_sam:
            for name in SEGMENTER_GRAPHS:
                self.sessions.load(name)

    def solve(self, a: Array, b: Array, settings: Settings | None = None) -> DiagnosedSolution:
        return run_steps(self.solve_stepwise(a, b, settings))

    @limit_blas_per_step
    def solve_stepwise(
        self, a: Array, b: Array, settings: Settings | None = None
    ) -> Steps[DiagnosedSolution]:
        """`solve` as a generator of progress, for an interface that stays responsive. Close it to cancel."""
        proxies = self.create_proxies(a, b)
        yield 0.1
        return (yield from scale_progress(0.1, 1, self.pipeline.solve_pair(proxies, settings or Settings())))

    def create_proxy(self, image: Array) -> Proxy:
        """Return the proxy of `image`, which is the same object for a recent image with equal pixels."""
        return self._proxies.intern_proxy(Proxy(image))

    def create_proxies(self, a: Array, b: Array) -> ProxyPair:
        """`create_proxy` for both images, in parallel."""
        proxy_a, proxy_b = map_pair(Proxy, (a, b))
        return self._proxies.intern_proxy(proxy_a), self._proxies.intern_proxy(proxy_b)

    def generate_paper_frames(self, a: Array, b: Array, times: Array) -> Array:
        """Return a paper generator's own (K, S, S, 4) display images at (K, 2) content and style times."""
        if not isinstance(self.pipeline, PaperPipeline):
            raise MorphError("Only a paper model generates frames of its own.")
        with limit_blas_threads():
            return self.pipeline.generate_frames(self.create_proxies(a, b), times)
