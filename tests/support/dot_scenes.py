"""Morph nodes between black images with one white dot each, for tests of where guides and edits lie."""

import json

import numpy as np

IMAGE_SIZES = {"a": (96, 64), "b": (61, 90)}
DOTS = {"a": (38, 25), "b": (37, 52)}
# The render's resolution, and the node's settings.
CANVASES = [
    ((96, 54), {"fit": "FILL"}),
    ((64, 64), {"fit": "FILL"}),
    ((54, 96), {"fit": "FIT"}),
    ((54, 96), {"fit": "STRETCH"}),
    ((80, 71), {"fit": "NONE"}),
    ((64, 64), {"fit": "FIT", "size": "A"}),
    ((80, 71), {"fit": "FIT", "size": "RENDER", "mirror_b": True}),
]


def draw_dot(size, center):
    y, x = np.mgrid[: size[1], : size[0]] + 0.5
    pixels = np.ones((size[1], size[0], 4), np.float32)
    pixels[..., :3] = np.exp(-((x - center[0]) ** 2 + (y - center[1]) ** 2) / 8)[..., None]
    return pixels


def locate_dot(image):
    """Return the centroid in canvas units."""
    weights = image[..., 0] * (image[..., 0] > 0.05)
    y, x = np.mgrid[: len(image), : image.shape[1]] + 0.5
    return np.array([(x * weights).sum(), (y * weights).sum()]) / weights.sum() / image.shape[1::-1]


def get_morph(scene_fixture):
    from morphnode.blender.nodes import get_active_morph

    return get_active_morph(scene_fixture.bpy.context)


def add_unsolved_morph(scene_fixture, a, b):
    from morphnode.frame.solution import Solution

    return scene_fixture.add_morph(a, b, solution=Solution.create_dissolve())


def export_document(scene_fixture):
    path = scene_fixture.directory / "exported.json"
    scene_fixture.bpy.ops.morphnode.export_guides(filepath=str(path))
    return json.loads(path.read_text())
