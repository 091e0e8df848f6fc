"""The options of one job. `morphnode morph --help` describes each field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import Literal, Protocol

from ..core.canvas import FitMode
from ..core.easing import Easing

DEFAULT_FRAME_COUNT = 49
DEFAULT_RATE = Fraction(24)
# The number of B among the inputs, counted from 1.
B_NUMBER = 2


class Reporter(Protocol):
    """Receives a job's messages and progress."""

    def show_message(self, message: str) -> None: ...
    def show_warning(self, message: str) -> None: ...
    def start_progress(self, step_count: int, label: str = "Frames") -> None: ...
    def advance_progress(self) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Job:
    inputs: Sequence[Path]
    output: Path | None = None
    sheet: Path | None = None
    grid: Path | None = None
    debug_directory: Path | None = None
    passes: bool = False
    overwrite: bool = False
    no_cache: bool = False

    frames: int | None = None
    time: float | None = None
    fps: Fraction | None = None
    start_frame: int = 1
    easing: Easing = Easing.LINEAR
    extrapolate: bool = False
    hold: int = 0
    loop: bool = False
    ping_pong: bool = False
    skip_a: int = 0
    skip_b: int = 0

    size: tuple[int, int | None] | None = None
    fit: FitMode = "fill"
    scaling: Literal["smooth", "nearest"] = "smooth"
    mirror_b: bool = False
    # The numbers of further inputs to mirror, counted from 1.
    mirror: Sequence[int] = ()
    # By input number, counted from 1: the center of a crop that is not automatic, in image units.
    crop_centers: Mapping[int, tuple[float, float]] = field(default_factory=dict)
    align: bool = False
    match_color: bool = False
    depth: int | None = None
    background: tuple[int, int, int] | None = None

    model: Path | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    style: float | None = None
    generator: float = 1.0
    stiffness: float = 0.5
    even_pace: bool = False
    layers: Literal["auto", 1, 2] = "auto"
    exact_masks: bool = False
    mix: Literal["perceptual", "linear"] = "perceptual"
    spread: float = 0.5
    # Each of these is empty, or has one entry for each transition.
    guides: Sequence[Path | None] = ()
    mask_a: Sequence[Path | None] = ()
    mask_b: Sequence[Path | None] = ()
    clean_a: Sequence[Path | None] = ()
    clean_b: Sequence[Path | None] = ()
    timing_matte: Sequence[Path | None] = ()

    @property
    def transition_count(self) -> int:
        return len(self.inputs) - 1 + self.loop

    @property
    def uses_extrapolation(self) -> bool:
        return self.extrapolate or self.easing.overshoots

    def get_input_numbers(self, transition: int) -> tuple[int, int]:
        """Return the numbers of a transition's A and B among `inputs`, counted from 1."""
        return transition + 1, (transition + 1) % len(self.inputs) + 1

    def is_mirrored(self, input_number: int) -> bool:
        return input_number in self.mirror or (self.mirror_b and input_number == B_NUMBER)

    def describe_mirror_remedy(self, transition: int) -> str:
        """Return a sentence that names the option that reverses the direction of a transition's B."""
        _, number = self.get_input_numbers(transition)
        option = "--mirror-b" if number == B_NUMBER and number not in self.mirror else f"--mirror {number}"
        return f"{'Remove' if self.is_mirrored(number) else 'Add'} {option}."

    @property
    def writes_exr(self) -> bool:
        return self.output is not None and self.output.suffix.lower() == ".exr"
