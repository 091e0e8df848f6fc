"""Render the manual's image of Align and Match Color: `python docs/blender/make_timelapse_figure.py`."""

import os
import sys
import tempfile
from pathlib import Path

import bpy
from PIL import Image

import morphnode
from morphnode.media import contact_sheet, read_picture, write_picture
from morphnode.model.default import get_default_model_path

sys.path.append(str(Path(__file__).parents[2] / "tests" / "support"))
from timelapse_photographs import Shot

SIZE = (224, 196)
SHOTS = (
    Shot(235 + 145j, 1.3, 0, SIZE, (1, 1, 1)),
    Shot(195 + 160j, 1.35, 9, SIZE, (0.62, 0.5, 0.38)),
    Shot(255 + 130j, 1.1, -7, SIZE, (1.05, 1.15, 1.35)),
    Shot(220 + 175j, 1.6, -4, SIZE, (0.45, 0.5, 0.62)),
)


def main() -> None:
    os.environ["MORPHNODE_MODEL"] = str(get_default_model_path())
    morphnode.register()
    bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"Day {number}.png") for number in range(1, len(SHOTS) + 1)]
        for shot, path in zip(SHOTS, paths, strict=True):
            shot.render_image().save(path)
        bpy.ops.morphnode.add(directory=directory, frame_end=len(SHOTS), align=True, match_color=True)
        scene = bpy.context.scene
        output_path = Path(directory, "output.png")
        scene.render.filepath = str(output_path)
        frames = []
        for number in range(1, len(SHOTS) + 1):
            scene.frame_set(number)
            bpy.ops.render.render(write_still=True)
            frames.append(read_picture(output_path).pixels)
        rows = [[read_picture(path).pixels for path in paths], frames]
        headings = [path.stem for path in paths]
        write_picture(output_path, contact_sheet(rows, labels=["Files", "Frames"], headings=headings))
        with Image.open(output_path) as sheet:
            sheet.convert("RGB").save(Path(__file__).with_name("timelapse.jpg"), quality=82)


if __name__ == "__main__":
    main()
