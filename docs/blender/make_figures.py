"""Render the manual's images with the Morph node: `python docs/blender/make_figures.py [TASK ...]`."""

import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from PIL import Image
from skimage import data

import morphnode
from morphnode.core.sampling import Array
from morphnode.media import contact_sheet, read_picture, write_picture
from morphnode.model.default import get_default_model_path

SIZE = 192
# Square crops of scikit-image's photographs, as left, top and side.
PHOTOGRAPHS = {
    "astronaut": (data.astronaut, (115, 5, 220)),
    "cat": (data.chelsea, (90, 0, 300)),
    "photographer": (data.camera, (130, 40, 190)),
    "cup": (data.coffee, (90, 0, 400)),
}
Frames = dict[str, Array]


class Shot:
    def __init__(self, directory: Path, *names: str, **options: Any) -> None:
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        self.directory = directory
        files = [{"name": write_photograph(name, directory / f"{name}.png").name} for name in names]
        bpy.ops.morphnode.add(directory=str(directory), files=files, **{"frame_end": 9} | options)
        self.scene = bpy.context.scene
        self.tree = self.scene.compositing_node_group
        self.node = self.tree.nodes["Morph"]
        self.settings = self.node.node_tree.morphnode

    def render_frame(self, number: int = 5, output: Any = None) -> Array:
        if output:
            self.tree.links.new(output, self.tree.nodes["Group Output"].inputs[0])
        self.scene.frame_set(number)
        self.scene.render.filepath = str(self.directory / "frame.png")
        bpy.ops.render.render(write_still=True)
        return read_picture(self.directory / "frame.png").pixels

    def add_ellipse_mask(self, socket: str, center: tuple[float, float], size: tuple[float, float]) -> Any:
        mask = self.tree.nodes.new("CompositorNodeEllipseMask")
        mask.inputs["Position"].default_value, mask.inputs["Size"].default_value = center, size
        self.tree.links.new(mask.outputs[0], self.node.inputs[socket])
        return mask.outputs[0]


def write_photograph(name: str, path: Path, shift: int = 0) -> Path:
    load, (left, top, side) = PHOTOGRAPHS[name]
    box = (left + shift, top, left + shift + side, top + side)
    Image.fromarray(load()).convert("RGB").resize((SIZE, SIZE), box=box).save(path)
    return path


def draw_markers(frame: Array, points: list[tuple[float, float]]) -> Array:
    y, x = np.mgrid[:SIZE, :SIZE] + 0.5
    for point_x, point_y in points:
        frame[np.hypot(x - point_x * SIZE, y - (1 - point_y) * SIZE) < 3] = (0, 1, 0, 1)
    return frame


def render_first(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    return {f"Time {(number - 1) / 8:g}": shot.render_frame(number) for number in (1, 3, 5, 7, 9)}


def render_beside_a_dissolve(directory: Path) -> Frames:
    frames = render_first(directory)
    a, midpoint, b = frames["Time 0"], frames["Time 0.5"], frames["Time 1"]
    return {"A": a, "morphnode": midpoint, "B": b, "A dissolve": ((a**0.5 + b**0.5) / 2) ** 2}


def render_fit(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    frames = {}
    shot.scene.render.resolution_y = SIZE * 9 // 16
    for shot.settings.fit in ("FILL", "FIT", "STRETCH"):
        frames[shot.settings.fit.title()] = shot.render_frame(1)
    return frames


def render_crop(directory: Path) -> Frames:
    shot = Shot(directory, "cat", "astronaut")
    path = directory / "upright.png"
    Image.fromarray(data.astronaut()[:, 100:356]).save(path)
    shot.node.inputs["B"].links[0].from_node.image = bpy.data.images.load(str(path))
    shot.settings.fit = "FIT"
    shot.settings.automatic = False
    frames = {"B": shot.render_frame(9)}
    shot.settings.fit = "FILL"
    frames["A centered crop"] = shot.render_frame(9)
    shot.settings.automatic = True
    shot.settings.layers = "ONE"
    return frames | {"The default crop": shot.render_frame(9)}


def render_guides(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    automatic = shot.render_frame()
    points_a, points_b = (
        [(0.40, 0.56), (0.60, 0.55), (0.50, 0.45)],
        [(0.27, 0.62), (0.75, 0.55), (0.57, 0.19)],
    )
    for start, end in zip(points_a, points_b, strict=True):
        bpy.ops.morphnode.add_guide(location=start)
        shot.settings.guides.layers["B"].splines[-1].points[0].co = end
    ends = {
        "A": draw_markers(shot.render_frame(1), points_a),
        "B": draw_markers(shot.render_frame(9), points_b),
    }
    return ends | {"Automatic": automatic, "Guided": shot.render_frame()}


def render_stiffness(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    frames = {}
    for shot.settings.stiffness in (0, 0.5, 1):
        frames[f"Stiffness {shot.settings.stiffness:g}"] = shot.render_frame(8, shot.node.outputs["Warped A"])
    return frames


def render_subject(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cup")
    frames = {"A": shot.render_frame(1), "B": shot.render_frame(9)}
    for shot.settings.layers, name in (("ONE", "One layer"), ("TWO", "Two layers")):
        frames[name] = shot.render_frame()
    return frames | {"Subject": shot.render_frame(5, shot.node.outputs["Subject"])}


def render_timing(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    matte = shot.add_ellipse_mask("Matte", (0.5, 0.48), (0.42, 0.5))
    blur = shot.tree.nodes.new("CompositorNodeBlur")
    blur.inputs["Size"].default_value = (24, 24)
    shot.tree.links.new(matte, blur.inputs[0])
    shot.tree.links.new(blur.outputs[0], shot.node.inputs["Matte"])
    frames = {f"Time {(number - 1) / 8:g}": shot.render_frame(number) for number in (3, 5, 7)}
    return {"Matte": shot.render_frame(5, blur.outputs[0])} | frames


def render_style(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    frames = {}
    shot.node.inputs["Separate Style"].default_value = True
    for number, style in ((1, 0), (9, 0), (1, 1), (9, 1)):
        shot.node.inputs["Style"].default_value = style
        frames[f"Time {number // 9}, Style {style}"] = shot.render_frame(number)
    return frames


def render_extrapolation(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    shot.settings.extrapolate = True
    shot.tree.animation_data_clear()
    frames = {}
    for time in (-0.3, -0.15, 0, 1, 1.25, 1.5):
        shot.node.inputs["Time"].default_value = time
        frames[f"Time {time:g}"] = shot.render_frame()
    return frames


def render_passes(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat", frame_end=3)
    frames = {
        name: shot.render_frame(2, shot.node.outputs[name]) for name in ("Warped A", "Warped B", "Confidence")
    }
    frames["ST Map A"] = shot.render_frame(2, shot.node.outputs["ST Map A"])
    blur = shot.tree.nodes.new("CompositorNodeVecBlur")
    blur.inputs["Shutter"].default_value = 1
    shot.tree.links.new(shot.node.outputs["Image"], blur.inputs["Image"])
    shot.tree.links.new(shot.node.outputs["Vector"], blur.inputs["Speed"])
    return frames | {"Vector Blur": shot.render_frame(2, blur.outputs[0])}


def render_footage(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat")
    for number in range(1, 10):
        path = write_photograph("astronaut", directory / f"pan_{number}.png", shift=12 * (number - 1))
    source = shot.node.inputs["A"].links[0].from_node
    source.image = bpy.data.images.load(str(path))
    source.image.source, source.frame_duration, source.frame_offset = "SEQUENCE", 9, 0
    shot.scene.frame_set(1)
    bpy.ops.morphnode.solve(node="Morph", discard_range=True)
    frames = {"A on frame 1": shot.render_frame(1), "Frame 5, one solve": shot.render_frame()}
    bpy.ops.morphnode.solve_range()
    return frames | {"Frame 5, followed": shot.render_frame()}


def render_chain(directory: Path) -> Frames:
    shot = Shot(directory, "astronaut", "cat", "photographer", frame_end=12, hold=2, loop=True)
    return {f"Frame {number}": shot.render_frame(number) for number in (2, 4, 6, 8, 10, 12)}


def render_chain_timing(directory: Path) -> Frames:
    shot = Shot(directory, "cat", "astronaut", frame_end=0, frames=6, hold=1, easing="BACK")
    return {f"Frame {number}": shot.render_frame(number) for number in range(1, 9)}


def render_sequence(directory: Path) -> Frames:
    Shot(directory, "cat", "astronaut", frame_end=5)
    bpy.ops.morphnode.render_sequence(directory=str(directory / "frames"))
    return {path.name: read_picture(path).pixels for path in sorted((directory / "frames").iterdir())}


def render_blend(directory: Path) -> Frames:
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    names = ("astronaut", "photographer", "cat")
    files = [{"name": write_photograph(name, directory / f"{name}.png").name} for name in names]
    bpy.ops.morphnode.add_blend(directory=str(directory), files=files)
    scene = bpy.context.scene
    scene.render.filepath = str(directory / "frame.png")
    sockets = scene.compositing_node_group.nodes["Morph Blend"].inputs
    frames = {}
    for weights in ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (4, 1, 2)):
        for name, weight in zip("ABC", weights, strict=True):
            sockets[f"Weight {name}"].default_value = weight
        bpy.ops.render.render(write_still=True)
        frames["Weights {}, {}, {}".format(*weights)] = read_picture(directory / "frame.png").pixels
    return frames


# By the name of the JPEG file that each one makes.
TASKS: dict[str, Callable[[Path], Frames]] = {
    "first": render_first,
    "beside_a_dissolve": render_beside_a_dissolve,
    "fit": render_fit,
    "crop": render_crop,
    "guides": render_guides,
    "stiffness": render_stiffness,
    "subject": render_subject,
    "timing": render_timing,
    "style": render_style,
    "extrapolate": render_extrapolation,
    "passes": render_passes,
    "footage": render_footage,
    "chain": render_chain,
    "chain_timing": render_chain_timing,
    "sequence": render_sequence,
    "blend": render_blend,
}


def main() -> None:
    os.environ["MORPHNODE_MODEL"] = str(get_default_model_path())
    morphnode.register()
    for name, task in TASKS.items():
        if name in sys.argv or len(sys.argv) == 1:
            with tempfile.TemporaryDirectory() as directory:
                frames = task(Path(directory))
                write_picture(
                    Path(directory, "sheet.png"), contact_sheet([[*frames.values()]], headings=[*frames])
                )
                with Image.open(Path(directory, "sheet.png")) as sheet:
                    sheet.convert("RGB").save(Path(__file__).with_name(f"{name}.jpg"), quality=82)


if __name__ == "__main__":
    main()
