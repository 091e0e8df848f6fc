"""The library's entry point: solving image pairs and footage with a `.morph` model."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain, islice, pairwise
from os import PathLike
from pathlib import Path
from typing import Literal, TypedDict, Unpack, cast

from numpy.typing import ArrayLike

from ..core.canvas import FitMode
from ..core.errors import MorphError
from ..core.parallel import map_pair
from ..core.placement import AUTOMATIC, CENTERED, Placement
from ..core.sampling import Array
from ..core.steps import run_steps
from ..frame.solution import Solution
from ..guides.layer_edits import StrategyChoice
from ..guides.types import Guides
from ..model.default import get_default_model_path
from ..solve.cropping.planner import CropPlanner, SubjectLocator
from ..solve.groupwise import check_input_count, solve_blend_stepwise
from ..solve.settings import DEFAULT_STIFFNESS, LayerMode, MixMode, Settings
from ..solve.solver import Solver
from ..solve.video.sequence import FrameInputs, get_sample_indices, solve_range_stepwise, solve_reference
from .blend import Blend
from .chain import ChainOptions, iter_chain_plates
from .guide_conversion import apply_guides, list_guide_warnings
from .layers import AuxiliaryInputs
from .morph import Morph
from .placing import get_canvas_size, is_image_cropped, record_placements, resolve_image_placement
from .plates import Plate, Scaling, Size, validate_image

logger = logging.getLogger(__name__)


class Options(TypedDict, total=False):
    """The options of a solve.

    size: the frames' width and height; A's by default.
    fit: how an image of another shape is placed at that size: "fill" (the default), "fit" or "stretch".
    scaling: "smooth", the default, or "nearest" to keep pixels square.
    mirror_a, mirror_b: flip that image left to right, together with its guides, mask and clean plate.
    placement_a, placement_b: where "fill" crops that image; by default on its subject.
    guides: (N, 2, 2), a point in A and its counterpart in B, each in its own image's pixels; or `Guides`.
    stiffness: from 0 (free) to 1 (nearly rigid); 0.5 by default.
    mask_a, mask_b: (h, w) masks that cover each image and are 1 on its subject.
    exact_masks: use those masks as the mattes, rather than snapping them to nearby edges.
    clean_a, clean_b: clean plates, each image without its subject, used in place of inpainting.
    layers: 1 for one warp of the whole image, 2 to force a subject layer, or "auto", the default.
    strategy: the strategy to use in place of the one that scores best, or of the one in `guides`.
    mix: "perceptual", the default, or "linear" to mix linear light.
    even_pace: remap time so that equal steps give equal visible change.
    separate_style: solve for a separate style now, rather than when a frame first needs one.
    """

    size: Size | None
    fit: FitMode
    scaling: Scaling
    mirror_a: bool
    mirror_b: bool
    placement_a: Placement
    placement_b: Placement
    guides: ArrayLike | Guides | None
    stiffness: float
    mask_a: ArrayLike | None
    mask_b: ArrayLike | None
    exact_masks: bool
    clean_a: ArrayLike | Plate | None
    clean_b: ArrayLike | Plate | None
    layers: LayerMode
    strategy: StrategyChoice | None
    mix: MixMode
    even_pace: bool
    separate_style: bool


# One frame of footage: A, B and its options.
FramePair = tuple[ArrayLike | Plate, ArrayLike | Plate, Options]
PlacementPair = tuple[Placement, Placement]
PlatePair = tuple[Plate, Plate]


class Model:
    """A `.morph` file, or by default the general model.

    It caches the features of its last few images, so a solve in which only guides changed is fast.
    With `log_warnings`, it logs each morph's `warnings`.
    """

    log_warnings = True

    def __init__(
        self,
        path: str | PathLike[str] | None = None,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        *,
        log_warnings: bool = True,
    ) -> None:
        self.log_warnings = log_warnings
        self.solver = Solver(get_default_model_path() if path is None else Path(path), device)

    @cached_property
    def _subject_locator(self) -> SubjectLocator:
        return SubjectLocator(self.solver)

    @property
    def provider(self) -> str:
        """Where the networks run: "CUDA" or "CPU"."""
        return self.solver.provider

    def create_crop_planner(self, canvas_size: Size, fit: FitMode = "fill") -> CropPlanner:
        """Return a planner for the automatic crops of one pair or chain."""
        return CropPlanner(self._subject_locator, canvas_size, fit)

    def create_plate(
        self,
        image: ArrayLike,
        name: str,
        size: Size | None = None,
        fit: FitMode = "fill",
        scaling: Scaling = "smooth",
        placement: Placement = AUTOMATIC,
    ) -> Plate:
        """`Plate.from_image`, with the crop on the subject unless `placement` has a center."""
        size = get_canvas_size(validate_image(image, name), size)
        placement = resolve_image_placement(
            self.create_crop_planner(size, fit), placement, [(image, None)], name
        )
        return Plate.from_image(image, name, size, fit, scaling, placement)

    def solve(self, a: ArrayLike | Plate, b: ArrayLike | Plate, **options: Unpack[Options]) -> Morph:
        """Solve two float (H, W, 3 or 4) images: scene-linear, premultiplied, top row first."""
        plates = _create_plates(a, b, options, self._resolve_placements([(a, b, options)]))
        return self.solve_plates(plates, plates, options)

    def solve_plates(self, plates: PlatePair, solver_plates: PlatePair, options: Options) -> Morph:
        """Return the morph of A's and B's `plates`, solved from the same crops at any size: `solver_plates`.

        All four are already mirrored as `options` say.
        """
        pixels_a, pixels_b, settings = _build_solver_inputs(*solver_plates, options)
        solution = _complete_solution(self._solve_images(pixels_a, pixels_b, settings), *plates, options)
        solve_style = partial(self._solve_images, pixels_a, pixels_b, replace(settings, separate_style=True))
        morph = Morph(
            solution,
            *plates,
            None if settings.separate_style else cache(solve_style),
            _build_auxiliary_inputs(*plates, options),
        )
        self._log_new_warnings(morph, set())
        return morph

    def solve_chain(
        self,
        images: Sequence[ArrayLike],
        *,
        align: bool = False,
        match_color: bool = False,
        **options: Unpack[ChainOptions],
    ) -> Iterator[Morph]:
        """Yield the morph from each of `images` to the next. Only a few are referenced at a time.

        align: give a subject that they have in common one position, size and roll.
        match_color: even the exposure and white balance of that subject, apart from slow changes.
        """
        if unknown := options.keys() - ChainOptions.__optional_keys__:
            raise TypeError(f"solve_chain() got an unexpected option {min(unknown)!r}")
        if len(images) < 2:
            raise MorphError("A chain needs two or more images.")
        size = get_canvas_size(images[0], options.get("size"))
        planner = self.create_crop_planner(size, options.get("fit", "fill"))
        plates = iter_chain_plates(self.solver, planner, images, size, options, align, match_color)
        logged_warnings: set[str] = set()
        with closing(plates):
            for (a, warnings_a), (b, warnings_b) in pairwise(plates):
                morph = self.solve(a, b, **options)
                logged_warnings.update(morph.warnings)
                warnings = warnings_a + warnings_b + morph.solution.warnings
                morph.solution = replace(morph.solution, warnings=warnings)
                self._log_new_warnings(morph, logged_warnings)
                yield morph

    def solve_blend(
        self,
        images: Iterable[ArrayLike],
        *,
        size: Size | None = None,
        fit: FitMode = "fill",
        scaling: Scaling = "smooth",
        stiffness: float = DEFAULT_STIFFNESS,
        mix: MixMode = "perceptual",
    ) -> Blend:
        """Align two or more images to each other. Images and options are as for `solve`.

        The first image gives the default `size`. Otherwise the order does not matter.
        """
        settings = Settings(stiffness=stiffness, mix=mix)
        images = list(images)
        check_input_count(len(images))
        names = [f"images[{index}]" for index in range(len(images))]
        arrays = list(map(validate_image, images, names))
        size = get_canvas_size(arrays[0], size)
        plates = [self.create_plate(*named, size, fit, scaling) for named in zip(arrays, names, strict=True)]
        steps = solve_blend_stepwise(self.solver, lambda index: plates[index].pixels, names, settings)
        blend = Blend(run_steps(steps), plates.__getitem__, size)
        self._log_new_warnings(blend, set())
        return blend

    def solve_range(
        self, shots: Iterable[FramePair], samples: Iterable[FramePair] | None = None
    ) -> Iterator[Morph]:
        """Yield one temporally stable morph for each (a, b, options) of footage, in constant memory.

        The frame that decides the layers is chosen among `samples`: a few frames spread over the shot, in
        order, starting with its first. They are taken from `shots` if that is a sequence. With neither, the
        first frame decides until a better one arrives. The same frames decide each side's automatic crop.
        """
        if samples is None and isinstance(shots, Sequence) and shots:
            samples = map(shots.__getitem__, get_sample_indices(len(shots)))
        placements = None
        reference = None
        if samples is not None:
            placements, samples = self._resolve_shot_placements(samples)
            inputs = (
                _build_solver_inputs(*_create_plates(*sample, placements), sample[2]) for sample in samples
            )
            reference = run_steps(solve_reference(self.solver, inputs))
        pending: deque[tuple[Plate, Plate, Options, tuple[AuxiliaryInputs, AuxiliaryInputs]]] = deque()

        def read_frames() -> Iterator[FrameInputs]:
            shot_placements = placements
            for a, b, options in shots:
                shot_placements = shot_placements or self._resolve_placements([(a, b, options)])
                plates = _create_plates(a, b, options, shot_placements)
                pending.append((*plates, options, _build_auxiliary_inputs(*plates, options)))
                yield _build_solver_inputs(*plates, options)

        steps = solve_range_stepwise(self.solver, read_frames(), reference)
        logged_warnings: set[str] = set()
        for solution in (step for step in steps if isinstance(step, Solution)):
            a, b, options, auxiliary_inputs = pending.popleft()
            # A layer whose field is zero on this frame is drawn with no warp.
            layers = tuple(
                replace(layer, is_static=not (solution.basic_rendering or layer.field.any()))
                for layer in solution.layers
            )
            frame_solution = _complete_solution(replace(solution, layers=layers), a, b, options)
            morph = Morph(frame_solution, a, b, auxiliary_inputs=auxiliary_inputs)
            self._log_new_warnings(morph, logged_warnings)
            yield morph.optimize_for_one_frame()

    def _solve_images(self, a: Array, b: Array, settings: Settings) -> Solution:
        return self.solver.solve(a, b, settings)

    def _resolve_placements(self, frames: Sequence[FramePair]) -> PlacementPair:
        """Return A's and B's placement, each with a center, for one pair or for samples of one shot."""
        a, b, options = frames[0]
        _check_option_names(options)
        planner = self.create_crop_planner(
            get_canvas_size(a, options.get("size")), options.get("fit", "fill")
        )

        def resolve_side(name: str, image: ArrayLike | Plate) -> Placement:
            if isinstance(image, Plate):
                return image.placement
            samples = (
                (cast(ArrayLike, frame[0]), frame[2].get("mask_a"))
                if name == "A"
                else (cast(ArrayLike, frame[1]), frame[2].get("mask_b"))
                for frame in frames
            )
            return resolve_image_placement(planner, _get_placement(options, name), samples, name)

        return resolve_side("A", a), resolve_side("B", b)

    def _resolve_shot_placements(
        self, samples: Iterable[FramePair]
    ) -> tuple[PlacementPair, Iterable[FramePair]]:
        """Return the placements, and `samples` again. All are held in memory only if an image is cropped."""
        remaining = iter(samples)
        frames = list(islice(remaining, 1))
        if not frames:
            return (CENTERED, CENTERED), frames
        a, b, options = frames[0]
        size = get_canvas_size(a, options.get("size"))
        if options.get("fit", "fill") == "fill" and any(
            is_image_cropped(image, name, _get_placement(options, name), size)
            for image, name in ((a, "A"), (b, "B"))
        ):
            frames += remaining
        return self._resolve_placements(frames), chain(frames, remaining)

    def _log_new_warnings(self, morph: Morph | Blend, logged_warnings: set[str]) -> None:
        """Log the warnings of `morph` that are not in `logged_warnings`, and add them to it."""
        for warning in morph.warnings:
            if self.log_warnings and warning not in logged_warnings:
                logged_warnings.add(warning)
                logger.warning("%s", warning)


def _complete_solution(solution: Solution, a: Plate, b: Plate, options: Options) -> Solution:
    """Add what the solver does not know: how the images were placed, and which guides that removed."""
    warnings = solution.warnings + list_guide_warnings(a, b, options.get("guides"))
    return record_placements(replace(solution, warnings=warnings), a, b)


def _check_option_names(options: Options) -> None:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"solve() got an unexpected option {min(unknown)!r}")


def _get_placement(options: Options, name: str) -> Placement:
    placement = (
        options.get("placement_a", AUTOMATIC) if name == "A" else options.get("placement_b", AUTOMATIC)
    )
    if not isinstance(placement, Placement):
        raise MorphError(f"placement_{name.lower()} must be a Placement, not {placement!r}.")
    return placement


def _create_plates(
    a: ArrayLike | Plate, b: ArrayLike | Plate, options: Options, resolved_placements: PlacementPair
) -> tuple[Plate, Plate]:
    """`resolved_placements` supply the center of a placement in `options` that has none."""
    _check_option_names(options)
    size = get_canvas_size(a, options.get("size"))

    def create_plate(image: ArrayLike | Plate, name: str, resolved: Placement) -> Plate:
        if not isinstance(image, Plate):
            placement = _get_placement(options, name)
            placement = replace(placement, center=placement.center or resolved.center)
            fit, scaling = options.get("fit", "fill"), options.get("scaling", "smooth")
            image = Plate.from_image(image, name, size, fit, scaling, placement)
        return image.with_mirroring(bool(options.get("mirror_a" if name == "A" else "mirror_b")))

    return map_pair(create_plate, (a, b), "AB", resolved_placements)


def _build_solver_inputs(a: Plate, b: Plate, options: Options) -> FrameInputs:
    mask_a, mask_b = options.get("mask_a"), options.get("mask_b")
    settings = Settings(
        stiffness=options.get("stiffness", DEFAULT_STIFFNESS),
        mask_a=None if mask_a is None else a.resample_mask(mask_a, "A's mask"),
        mask_b=None if mask_b is None else b.resample_mask(mask_b, "B's mask"),
        separate_style=options.get("separate_style", False),
        even_pace=options.get("even_pace", False),
        exact_masks=options.get("exact_masks", False),
        layers=options.get("layers", "auto"),
        mix=options.get("mix", "perceptual"),
        aspect=a.size[0] / a.size[1],
    )
    settings = apply_guides(settings, a, b, options.get("guides"))
    if (strategy := options.get("strategy")) is not None:
        settings = replace(settings, edits=replace(settings.edits, strategy=strategy))
    return a.pixels, b.pixels, settings


def _build_auxiliary_inputs(a: Plate, b: Plate, options: Options) -> tuple[AuxiliaryInputs, AuxiliaryInputs]:
    def build_side(
        plate: Plate, name: str, mask: ArrayLike | None, clean_plate: ArrayLike | Plate | None
    ) -> AuxiliaryInputs:
        if clean_plate is not None and not isinstance(clean_plate, Plate):
            clean_plate = Plate.from_image(
                clean_plate, f"{name}'s clean plate", plate.size, plate.fit, plate.scaling, plate.placement
            )
        exact_mask = None
        if mask is not None and options.get("exact_masks"):
            exact_mask = plate.resample_mask(mask, f"{name}'s mask", max(plate.size))
        clean_pixels = None if clean_plate is None else clean_plate.with_mirroring(plate.is_mirrored).pixels
        return AuxiliaryInputs(exact_mask, clean_pixels)

    return (
        build_side(a, "A", options.get("mask_a"), options.get("clean_a")),
        build_side(b, "B", options.get("mask_b"), options.get("clean_b")),
    )
