"""Real Blender, reset for each test.

MORPHNODE_COMPOSITOR=GPU renders on the GPU compositor, which needs an EGL driver.
"""

import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

WIDTH, HEIGHT = 96, 64
PRELUDE = """
import json, os, sys, bpy
from pathlib import Path

def render(frames):
    scene = bpy.context.scene
    scene.render.image_settings.file_format = "OPEN_EXR"
    scene.render.image_settings.color_depth = "32"
    for frame in frames:
        scene.frame_set(frame)
        scene.render.filepath = os.path.abspath(f"{frame}.exr")
        bpy.ops.render.render(write_still=True)
"""


def draw_face(center, radius, color, size=(WIDTH, HEIGHT), clear=False):
    """Return (H, W, 4): a face on a gradient, or if `clear` on transparency.

    `center` and `radius` are fractions of the height.
    """
    width, height = size
    y, x = (np.mgrid[:height, :width] + 0.5) / height

    def compute_coverage(offset_x, offset_y, relative_radius):
        distance = np.hypot(x - center[0] - offset_x * radius, y - center[1] - offset_y * radius)
        return np.clip((relative_radius * radius - distance) * height / 1.5 + 0.5, 0, 1)[..., None]

    pixels = np.dstack([0.1 + 0.1 * x, 0.3 - 0.2 * y, 0.3 + 0 * x, 1 + 0 * x]) * (not clear)
    disks = [
        (0, 0, 1, color),
        (-0.4, -0.3, 0.2, (0, 0, 0)),
        (0.4, -0.3, 0.2, (0, 0, 0)),
        (0, 0.45, 0.25, (1, 1, 1)),
    ]
    for *geometry, disk_color in disks:
        pixels = pixels + (np.array([*disk_color, 1]) - pixels) * compute_coverage(*geometry)
    return pixels.astype(np.float32)


class SceneFixture:
    """An empty scene, with helpers that connect inputs to a Morph node and read its renders."""

    draw_face = staticmethod(draw_face)
    a = draw_face((0.6, 0.5), 0.3, (0.8, 0.2, 0.1))
    b = draw_face((0.85, 0.47), 0.34, (0.2, 0.7, 0.1))

    def __init__(self, bpy, directory):
        self.bpy = bpy
        self.directory = directory
        bpy.ops.wm.read_homefile(use_empty=True, use_factory_startup=True)
        bpy.context.preferences.filepaths.save_version = 0
        self.scene.render.compositor_device = os.environ.get("MORPHNODE_COMPOSITOR", "CPU")
        self.set_resolution(WIDTH, HEIGHT)

    @property
    def scene(self):
        return self.bpy.context.scene

    @property
    def tree(self):
        from morphnode.blender.compositors import ensure_active_tree, get_active_tree

        if get_active_tree(self.scene) is None:
            tree = ensure_active_tree(self.scene)
            tree.interface.new_socket("Image", in_out="OUTPUT", socket_type="NodeSocketColor")
            tree.nodes.new("NodeGroupOutput")
        return get_active_tree(self.scene)

    @property
    def node(self):
        return self.tree.nodes["Morph"]

    @property
    def settings(self):
        return self.node.node_tree.morphnode

    def set_resolution(self, width, height):
        self.scene.render.resolution_x = width
        self.scene.render.resolution_y = height

    def write_image(self, pixels, name):
        """Write linear premultiplied `pixels`, losslessly for an EXR, and return the path."""
        import OpenImageIO as oiio

        from morphnode.media import write_picture

        path = self.directory / name
        if path.suffix == ".exr":
            assert oiio.ImageBuf(np.ascontiguousarray(pixels, np.float32)).write(str(path))
        else:
            write_picture(path, pixels)
        return path

    def add_node(self, node_type, inputs=None, **properties):
        node = self.tree.nodes.new(node_type)
        for name, value in properties.items():
            setattr(node, name, value)
        self.set_inputs(node, inputs or {})
        return node

    def set_inputs(self, node, inputs):
        for name, value in inputs.items():
            if isinstance(value, np.ndarray):
                value = self.add_image_node(value)
            if isinstance(value, self.bpy.types.NodeSocket):
                self.tree.links.new(value, node.inputs[name])
            else:
                node.inputs[name].default_value = value

    def add_image_node(self, pixels):
        if pixels.ndim == 2:
            pixels = np.dstack([pixels, pixels, pixels, np.ones_like(pixels)])
        path = self.write_image(pixels, f"image {len(self.bpy.data.images)} {len(self.tree.nodes)}x.exr")
        image = self.bpy.data.images.load(str(path))
        return self.add_node("CompositorNodeImage", image=image).outputs["Image"]

    def add_morph(self, a=a, b=b, solution=None, model=None):
        """Add a Morph node on the output. Store `solution` in it, or else solve it with `model`."""
        from morphnode.blender.storage.baked import store_solution

        tree = self.tree
        self.bpy.ops.morphnode.add_node()
        node = tree.nodes.active
        self.set_inputs(node, {"A": a, "B": b})
        self.connect_output(node.outputs["Image"])
        node.node_tree.morphnode.model = str(model or "")
        if solution is None:
            self.bpy.ops.morphnode.solve()
        else:
            node.node_tree.morphnode.automatic = False
            store_solution(node.node_tree, solution)
        return node

    def connect_output(self, socket):
        self.tree.links.new(socket, self.tree.nodes["Group Output"].inputs[0])

    def render(self, inputs=None, frame=None, output=None):
        """Set the Morph node's `inputs` and return the render as (H, W, 4), top row first."""
        if inputs:
            self.set_inputs(self.node, inputs)
        if output:
            self.connect_output(self.node.outputs[output])
        if frame is not None:
            self.scene.frame_set(frame)
        render = self.scene.render
        render.image_settings.file_format = "OPEN_EXR"
        render.image_settings.color_mode = "RGBA"
        render.image_settings.color_depth = "32"
        render.filepath = str(self.directory / "render.exr")
        self.bpy.ops.render.render(write_still=True)
        return self.read_image(self.directory / "render.exr")

    def read_image(self, path):
        import OpenImageIO as oiio

        file = oiio.ImageInput.open(str(path))
        pixels = file.read_image("float")
        file.close()
        return pixels

    def save(self, name="shot.blend"):
        (self.directory / name).parent.mkdir(exist_ok=True)
        self.bpy.ops.wm.save_as_mainfile(filepath=str(self.directory / name))
        return self.directory / name

    def run_in_subprocess(self, script, *arguments):
        """Run `script` with no preferences or add-on. It can call `render(frames)` to write FRAME.exr."""
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MORPHNODE_")}
        environment["BLENDER_USER_RESOURCES"] = str(self.directory / "user")
        (self.directory / "user").mkdir(exist_ok=True)
        command = [sys.executable, "-c", PRELUDE + script, *map(str, arguments)]
        result = subprocess.run(command, cwd=self.directory, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    def capture_inputs(self, frame=1, **options):
        """Return the active node's inputs as a solve would capture them."""
        from morphnode.blender.inputs.capture import capture_inputs
        from morphnode.blender.nodes import get_active_morph
        from morphnode.core.steps import run_steps

        return run_steps(capture_inputs(get_active_morph(self.bpy.context), [frame], **options))[0]

    def get_stale_reason(self, node=None):
        """Return why a render would find the node out of date, or an empty string."""
        from morphnode.blender.invalidation.state import check_node_state
        from morphnode.blender.nodes import require_node
        from morphnode.core.steps import run_steps

        return run_steps(check_node_state(require_node(self.bpy.context, (node or self.node).name))).message

    def get_field_image(self, node=None):
        """Return the field's datablock, which every solve replaces."""
        return (node or self.node).node_tree.nodes["field"].image

    def list_orphans(self):
        """Return the unused datablocks' names, without Blender's own Render Result and Viewer Node."""
        data = self.bpy.data
        datablocks = [*data.node_groups, *data.images, *data.masks, *data.scenes, *data.actions]
        return [
            item.name for item in datablocks if not item.users and getattr(item, "source", "") != "VIEWER"
        ]


@pytest.fixture(scope="session")
def bundled_model():
    if not os.environ.get("MORPHNODE_MODEL"):
        from morphnode.model.default import get_default_model_path

        os.environ["MORPHNODE_MODEL"] = str(get_default_model_path())
    return Path(os.environ["MORPHNODE_MODEL"])


@pytest.fixture(scope="session")
def bpy(request):
    module = pytest.importorskip("bpy", reason="Blender's bpy module installs only on Python 3.11 and 3.13")
    request.getfixturevalue("bundled_model")
    import morphnode

    morphnode.register()
    yield module
    morphnode.unregister()


@pytest.fixture(scope="session")
def solver(bundled_model):
    """The real solver, with its network outputs and solutions cached."""
    from morphnode.model.sessions import Sessions
    from morphnode.solve.settings import Settings
    from morphnode.solve.solver import Solver

    outputs_cache = {}
    solution_cache = {}
    cached_sessions = []
    initialize_sessions = Sessions.__init__

    def initialize_cached_sessions(sessions, *arguments, **options):
        initialize_sessions(sessions, *arguments, **options)
        run = sessions.run

        def run_cached(name, **inputs):
            if inputs.keys() != {"picture"}:  # Only the image encoders are slow.
                return run(name, **inputs)
            key = name, zlib.crc32(inputs["picture"].tobytes())
            if key not in outputs_cache:
                outputs_cache[key] = run(name, **inputs)
            return outputs_cache[key]

        sessions.run = run_cached
        cached_sessions.append(sessions)

    class CachingSolver(Solver):
        def solve_stepwise(self, a, b, settings=None):
            arguments = (a, b, *vars(settings or Settings()).values())
            key = tuple(
                (value.shape, value.round(5).tobytes()) if isinstance(value, np.ndarray) else value
                for value in arguments
            )
            if key not in solution_cache:
                solution_cache[key] = yield from super().solve_stepwise(a, b, settings)
            yield 1.0
            return solution_cache[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Sessions, "__init__", initialize_cached_sessions)
        caching_solver = CachingSolver(bundled_model, "cpu")
    assert cached_sessions, "Solver no longer creates its Sessions when it is constructed"
    return caching_solver


@pytest.fixture(scope="session")
def cached_body_groups(bpy, tmp_path_factory):
    """Build each variant of the node's body once, and append a copy in later tests.

    Blender updates the whole tree after each edit, so building it would take most of the suite's time.
    """
    from morphnode.blender.graph import builder
    from morphnode.blender.ownership import PART_KEY

    create_group = builder._create_group
    directory = tmp_path_factory.mktemp("groups")
    saved_groups = {}

    def create_cached_group(build, socket_types, options):
        if build.__name__ != "_build_body":
            return create_group(build, socket_types, options)
        if options["options"] in saved_groups:
            return append_group(*saved_groups[options["options"]])
        group = create_group(build, socket_types, options)
        path = str(directory / f"{len(saved_groups)}.blend")
        bpy.data.libraries.write(path, {group})
        saved_groups[options["options"]] = path, group.name
        return group

    def append_group(path, name):
        old_groups = set(bpy.data.node_groups)
        groups_by_key = {group.get(PART_KEY): group for group in old_groups if not group.library}
        with bpy.data.libraries.load(path) as (_, loaded):
            loaded.node_groups = [name]
        (body,) = loaded.node_groups
        body.use_fake_user = False
        # As in a real build, a nested group that the file already has is shared.
        duplicates = [
            group
            for group in set(bpy.data.node_groups) - old_groups - {body}
            if group[PART_KEY] in groups_by_key
        ]
        for group in duplicates:
            group.user_remap(groups_by_key[group[PART_KEY]])
        bpy.data.batch_remove([*duplicates, bpy.data.libraries[Path(path).name]])
        return body

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "_create_group", create_cached_group)
        yield


@pytest.fixture
def scene_fixture(bpy, tmp_path, solver, bundled_model, cached_body_groups, monkeypatch):
    from morphnode.blender.jobs import solvers

    solvers.clear_caches()
    solver_class = solvers.Solver
    monkeypatch.setattr(
        solvers, "Solver", lambda path: solver if path == bundled_model else solver_class(path)
    )
    return SceneFixture(bpy, tmp_path)


@pytest.fixture
def library(solver):
    """The library's `Model`, on the shared solver."""
    from morphnode import Model

    model = Model.__new__(Model)
    model.solver = solver
    return model


@pytest.fixture
def reference(library):
    """The library's morph of the fixture's two faces."""
    return library.solve(SceneFixture.a, SceneFixture.b)


@pytest.fixture
def unpacked(scene_fixture, monkeypatch):
    """Store every range as EXR sequences, as if it were too long to pack."""
    monkeypatch.setattr("morphnode.blender.storage.baked.MAX_PACKED_PIXELS", 0)
