"""The opacity of a photograph's subject and its matte IoU, against masks that the solver does not get."""

from pathlib import Path

import numpy as np

from morphnode import Model, Morph
from morphnode.core.morphology import compute_iou
from morphnode.core.sampling import Array, resize_image
from morphnode.frame.solution import Solution
from morphnode.media.read import decode_image

SIZE = 448
# On bright, nearly equal plates, neither the mix's curve nor the color correction changes the blend weight.
PLATE_OFFSET = 1e4
MASK_GAIN = 100


def render_coverage(solution: Solution, masks: list[Array]) -> Array:
    """Return the (H, W) midpoint of A's and B's `masks`, warped and blended by `solution`."""

    def render_midpoint(mask_a: Array, mask_b: Array) -> Array:
        plates = (np.dstack([PLATE_OFFSET + MASK_GAIN * mask] * 3) for mask in (mask_a, mask_b))
        return Morph(solution, *plates).frame(0.5)[..., 0]

    empty, full = (render_midpoint(*np.full_like(masks, value)) for value in (0, 1))
    return (render_midpoint(*masks) - empty) / (full - empty)


def compute_mixed_fraction(coverage: Array) -> float:
    """Return the fraction of the covered pixels that are covered only in part."""
    return float((coverage[coverage > 0.1] < 0.9).mean())


def compute_see_through(solution: Solution, masks: list[Array]) -> float:
    """Return the fraction of the midpoint's subject pixels that the subject covers only in part."""
    return compute_mixed_fraction(render_coverage(solution, masks))


def measure_subjects(model: Model, directory: Path) -> str:
    lines = ["| See-through | dissolve | one layer | morphnode | Matte IoU |", "|---|--:|--:|--:|--:|"]
    for subset in sorted(filter(Path.is_dir, directory.iterdir())):
        paths = sorted(subset.glob("*.jpg"))
        rows = []
        for pair in zip(paths[::2], paths[1::2], strict=True):
            images = [resize_image(decode_image(path).to_linear_rgba(), SIZE) for path in pair]
            full_size_masks = (
                decode_image(path.with_name(f"{path.stem}_mask.png")).to_mask() for path in pair
            )
            masks = [resize_image(mask[..., None], SIZE)[..., 0] for mask in full_size_masks]
            morph = model.solve(*images)
            one_layer_morph = model.solve(*images, layers=1)
            matte_iou = np.mean(list(map(compute_iou, morph.mattes, masks))) if morph.mattes else 0.0
            solutions = Solution.create_dissolve(), one_layer_morph.solution, morph.solution
            rows.append([*(compute_see_through(solution, masks) for solution in solutions), matte_iou])
        *fractions, iou = np.mean(rows, axis=0)
        lines.append(
            f"| {subset.name} | {' | '.join(f'{fraction:.1%}' for fraction in fractions)} | {iou:.3f} |"
        )
    return "\n".join(lines)
