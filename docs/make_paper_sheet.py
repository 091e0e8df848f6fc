"""Draw a family of vases, train the paper preset on it, and write docs/paper_sheet.jpg.

python docs/make_paper_sheet.py DIRECTORY
"""

import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from morphnode import Model, read_picture, write_picture
from morphnode.media import contact_sheet
from morphnode_engine.training.hardware import retain_freed_memory
from morphnode_engine.training.loop import train
from morphnode_export.run import export_run

SIZE = 192
SUPERSAMPLING = 3
VALIDATION_COUNT = 10
TRAINING_COUNT = 600
SETTINGS = {"preset": "paper", "size": 96, "minutes": 6}


def draw_vase(seed: int) -> Image.Image:
    """Return a surface of revolution with a glaze, a band of pattern and sometimes handles, on white."""
    rng = np.random.default_rng(seed)
    side = SIZE * SUPERSAMPLING
    top, bottom = rng.uniform(0.08, 0.35), rng.uniform(0.86, 0.93)
    y, x = np.indices((side, side)) / side
    height = np.clip((y - top) / (bottom - top), 0, 1)
    radii = rng.uniform((0.08, 0.05, 0.13, 0.14, 0.08), (0.22, 0.16, 0.33, 0.31, 0.17))
    profile = np.polynomial.Polynomial.fit(np.linspace(0, 1, 5), radii, 4)
    radial_x = (x - 0.5) / np.clip(profile(height), 0.05, 0.36)
    azimuth = np.arcsin(np.clip(radial_x, -1, 1))

    glaze, paint = rng.uniform(0.1, 0.7, 3), rng.uniform(0.3, 0.95, 3)
    horizontal_phase, vertical_phase = (
        azimuth * rng.integers(5, 12),
        (y - 0.03 * np.cos(azimuth)) * rng.uniform(50, 90),
    )
    pattern = (
        np.sin(vertical_phase),
        np.sin(horizontal_phase) * np.sin(vertical_phase) - 0.3,
        np.sin(vertical_phase + 2 * np.sin(horizontal_phase)),
    )
    pattern_mask = (pattern[seed % 3] > 0) & (
        np.abs(height - rng.uniform(0.45, 0.7)) < rng.uniform(0.1, 0.25)
    )
    shading = np.cos(azimuth + 0.5).clip(0, 1)[..., None]
    color = np.where(pattern_mask[..., None], paint, glaze) * (0.4 + 0.6 * shading) + 0.25 * shading**60

    image = Image.new("RGB", (side, side), "white")
    if rng.random() < 0.4:
        handle_y, handle_radius = top + 0.33 * (bottom - top), max(profile(0.33), 0.05) + 0.1
        box = side * np.array([0.5 - handle_radius, handle_y - 0.11, 0.5 + handle_radius, handle_y + 0.11])
        ImageDraw.Draw(image).ellipse(box.tolist(), None, tuple(int(200 * c) for c in glaze), side // 40)
    inside = (np.abs(radial_x) < 1) & (y > top) & (y < bottom)
    image.paste(Image.fromarray((255 * color.clip(0, 1)).astype(np.uint8)), mask=Image.fromarray(inside))
    return image.reduce(SUPERSAMPLING)


directory = Path(sys.argv[1])
paths = [
    directory / "vases" / ("val" if n < VALIDATION_COUNT else "train") / f"{n:03}.png"
    for n in range(VALIDATION_COUNT + TRAINING_COUNT)
]
for seed, path in enumerate(paths):
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draw_vase(seed).save(path)
retain_freed_memory()
run = directory / "run"
train(directory / "vases", run, SETTINGS, resume=run.exists(), clock=time.process_time)
export_run(run, directory / "vases.morph", overwrite=True)

model = Model(directory / "vases.morph")
rows = []
times = np.linspace(0, 1, 7).tolist()
for a, b in zip(paths[:VALIDATION_COUNT:2], paths[1:VALIDATION_COUNT:2], strict=True):
    morph = model.solve(read_picture(a), read_picture(b))
    rows.append([*map(morph.frame, times), morph.frame(0.5, generator=0)])
headings = [*(f"{value:.2f}" for value in times), "0.50, generator off"]
write_picture(Path(__file__).with_name("paper_sheet.jpg"), contact_sheet(rows, headings=headings))
