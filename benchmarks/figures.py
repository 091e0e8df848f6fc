"""A family of thin parts for fine-tuning: stick figures in random poses, whose joints are known.

python benchmarks/figures.py draw DIRECTORY
python benchmarks/figures.py joints MODEL
"""

from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageDraw
from temporary_cache import use_temporary_cache

from morphnode import Model
from morphnode.core.color import from_display
from morphnode.core.sampling import Array

SIZE = 256
SUPERSAMPLING = 4
VALIDATION_COUNT = 32
TRAINING_COUNT = 300
# Each bone's parent joint index, its length as a fraction of SIZE, and its angle range in degrees from down.
BONES = (
    (0, 0.24, (168, 192)), (1, 0.075, (160, 200)),
    (1, 0.17, (35, 105)), (3, 0.16, (30, 150)), (1, 0.17, (-105, -35)), (5, 0.16, (-150, -30)),
    (0, 0.19, (12, 55)), (7, 0.19, (-5, 40)), (0, 0.19, (-55, -12)), (9, 0.19, (-40, 5)),
)  # fmt: skip
HEAD_JOINT = 2

app = typer.Typer(help=__doc__, add_completion=False, rich_markup_mode=None)


def draw_figure(seed: int) -> tuple[Image.Image, Array]:
    """Return an RGBA cutout, and its (11, 2) joints in pixels."""
    rng = np.random.default_rng(seed)
    joints = [rng.uniform((0.46, 0.5), (0.54, 0.55))]
    for start, length, angles in BONES:
        angle = np.radians(rng.uniform(*angles))
        joints.append(joints[start] + length * rng.uniform(0.9, 1.1) * np.r_[np.sin(angle), np.cos(angle)])
    points = np.array(joints) * SIZE * SUPERSAMPLING
    width = int(rng.uniform(1.25, 2) * SUPERSAMPLING)
    alpha = Image.new("L", (SIZE * SUPERSAMPLING,) * 2)
    canvas = ImageDraw.Draw(alpha)
    for end, (start, _, _) in enumerate(BONES, start=1):
        if end == HEAD_JOINT:
            canvas.circle(points[end], np.linalg.norm(points[end] - points[start]), outline=255, width=width)
        else:
            canvas.line([*points[start], *points[end]], 255, width)
            canvas.circle(points[end], width / 2, 255)
    image = Image.new("RGBA", (SIZE, SIZE), tuple(rng.integers(0, 140, 3).tolist()))
    image.putalpha(alpha.reduce(SUPERSAMPLING))
    return image, points / SUPERSAMPLING


@app.command("draw")
def write_family(directory: Path) -> None:
    """Write the family, with train/ and val/ directories."""
    for seed in range(VALIDATION_COUNT + TRAINING_COUNT):
        path = directory / ("val" if seed < VALIDATION_COUNT else "train") / f"{seed:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        draw_figure(seed)[0].save(path)


@app.command("joints")
def measure_joint_error(model: Path) -> None:
    """Print the distance from A's tracked joints to B's in the validation pairs. Training uses no joints."""

    def to_linear_image(image: Image.Image) -> Array:
        return from_display(np.asarray(image.convert("RGBa"), np.float32) / 255)

    models = Model(), Model(model)
    errors = []
    for seed in range(0, VALIDATION_COUNT, 2):
        (a, start), (b, end) = draw_figure(seed), draw_figure(seed + 1)
        tracked_joints = (
            candidate.solve(to_linear_image(a), to_linear_image(b)).track(start, 1.0) for candidate in models
        )
        errors.append([np.linalg.norm(points - end, axis=1).mean() for points in tracked_joints])
    shipped, trained = np.transpose(errors)
    noise = (trained - shipped).std(ddof=1) / np.sqrt(len(errors))
    print(f"shipped {shipped.mean():.2f} px, {model.name} {trained.mean():.2f} px, noise {noise:.2f} px")


if __name__ == "__main__":
    use_temporary_cache()
    app()
