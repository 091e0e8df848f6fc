"""The user's options for one solve."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

from ..core.errors import MorphError
from ..core.sampling import Array
from ..guides.constraints import Constraints
from ..guides.cropping import crop_guides
from ..guides.layer_edits import NO_EDITS, LayerEdits
from ..guides.timing import compute_time_offset_map
from ..guides.types import Guides, SubjectClick

DEFAULT_STIFFNESS = 0.5

LayerMode = Literal["auto", 1, 2]
MixMode = Literal["perceptual", "linear"]


@dataclass(frozen=True, eq=False)
class Settings:
    """The user's options for one solve. Invalid values raise `MorphError`.

    guides: in canvas units. Those with no point pair become None.
    stiffness: from 0, free, to 1, nearly rigid.
    mask_a, mask_b: (H, W) over the canvas, 1 on the subject.
    separate_style: run the generator for every style time at every content time.
    even_pace: remap time so that equal steps give equal visible change.
    exact_masks: use the masks as the mattes, rather than snapping them to nearby edges.
    layers: 1 for one warp of the whole image, and 2 for a subject layer even if its mattes are unreliable.
    aspect: the canvas's width over its height, if the images have another shape.
    time_offsets: (n, n) over A, how early each point changes, as a fraction of the morph.
    clicks, edits: in canvas units.
    is_footage: whether other frames must keep this solve's layers.
    is_draft: for a quick preview, keep the confidence of the solve without guides and subject edits.
    """

    guides: Constraints | None = None
    stiffness: float = DEFAULT_STIFFNESS
    mask_a: Array | None = None
    mask_b: Array | None = None
    separate_style: bool = False
    even_pace: bool = False
    exact_masks: bool = False
    layers: LayerMode = "auto"
    mix: MixMode = "perceptual"
    aspect: float | None = None
    time_offsets: Array | None = None
    clicks: tuple[SubjectClick, ...] = ()
    edits: LayerEdits = NO_EDITS
    is_footage: bool = False
    is_draft: bool = False

    @property
    def masks(self) -> tuple[Array | None, Array | None]:
        return self.mask_a, self.mask_b

    @property
    def has_mask(self) -> bool:
        return self.mask_a is not None or self.mask_b is not None

    def with_guides(self, guides: Guides) -> "Settings":
        """Return a copy with the point pairs, timing, clicks and edits of `guides`, in canvas units.

        Those that are cropped away are left out.
        """
        constraints = Constraints.from_guides(guides)
        guides = crop_guides(guides)
        return replace(
            self,
            guides=constraints,
            time_offsets=compute_time_offset_map(guides, self.aspect or 1.0),
            clicks=tuple(guides.clicks),
            edits=guides.edits,
        )

    def __post_init__(self) -> None:
        if not 0 <= self.stiffness <= 1:
            raise MorphError(f"Stiffness must be from 0 to 1, not {self.stiffness}.")
        if self.layers not in get_args(LayerMode):
            raise MorphError(f'Layers must be "auto", 1 or 2, not {self.layers!r}.')
        if self.mix not in get_args(MixMode):
            raise MorphError(f'The mix must be "perceptual" or "linear", not {self.mix!r}.')
        if any(mask is not None and (mask.ndim != 2 or not mask.size) for mask in self.masks):
            raise MorphError("A subject mask must have the shape (height, width).")
        if self.guides is not None and not len(self.guides.point_pairs):
            object.__setattr__(self, "guides", None)
