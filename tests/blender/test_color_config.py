"""Morph From Files and Render Sequence under the ACES configs that OpenColorIO has built in."""

import os
import subprocess
import sys

import av
import numpy as np
import pytest
from PIL import Image

# The first reads 8-bit files as ACEScct. Both replace Blender's names for sRGB and its views.
CONFIGS = ["cg-config-v1.0.0_aces-v1.3_ocio-v2.1", "studio-config-v2.2.0_aces-v1.3_ocio-v2.4"]
# Blender reads $OCIO once, at startup. The node stays a dissolve, since the ends need no solution.
SCRIPT = """
import os, bpy, morphnode
from pathlib import Path
from morphnode.blender.ui.shot import set_up_shot

morphnode.register()
bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
scene = bpy.context.scene
assert bpy.data.colorspace.working_space == "ACEScg"
(node,) = set_up_shot(scene, [Path("a.png").resolve(), Path("b.png").resolve()], 1, 2).morphs
node.node_tree.morphnode.automatic = False
for frame in (1, 2):
    scene.frame_set(frame)
    scene.render.filepath = os.path.abspath(f"render_{frame}.png")
    bpy.ops.render.render(write_still=True)
bpy.ops.morphnode.render_sequence(directory=os.getcwd(), file_format="MP4")
bpy.ops.morphnode.render_sequence(directory=os.getcwd(), file_format="PNG", add_strip=True)
edit = bpy.data.scenes["Morph Edit"]
scene.frame_set(1)
edit.frame_set(1)
edit.render.filepath, edit.render.dither_intensity = os.path.abspath("edit_1.png"), 0
bpy.ops.render.render(scene=edit.name, write_still=True)
"""


@pytest.mark.parametrize("config", CONFIGS)
def test_ends_keep_their_colors_under_an_aces_config(bpy, tmp_path, config):
    colors = np.random.default_rng(0).integers(0, 256, (2, 2, 3, 3), np.uint8)
    a, b = colors.repeat(16, axis=1).repeat(16, axis=2)
    Image.fromarray(a).save(tmp_path / "a.png")
    Image.fromarray(b).save(tmp_path / "b.png")
    ocio = pytest.importorskip("PyOpenColorIO")
    (tmp_path / "config.ocio").write_text(ocio.Config.CreateFromBuiltinConfig(config).serialize(), "utf-8")
    environment = os.environ | {"OCIO": str(tmp_path / "config.ocio")}
    command = [sys.executable, "-c", SCRIPT]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    for name, expected in {
        "render_1": a,
        "render_2": b,
        "morph_0001": a,
        "morph_0002": b,
        "edit_1": a,
    }.items():
        with Image.open(tmp_path / f"{name}.png") as image:
            assert np.abs(np.asarray(image.convert("RGB"), int) - expected).max() <= 1, name
    with av.open(str(tmp_path / "morph.mp4")) as movie:
        first_frame = next(movie.decode(video=0)).to_ndarray(format="rgb24")
    assert np.abs(first_frame[8::16, 8::16].astype(int) - colors[0]).max() <= 5
