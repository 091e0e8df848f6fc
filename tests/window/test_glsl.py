"""The conformance suite of the frame formula's operations, on the editor's GLSL back end."""

import sys
from pathlib import Path
from unittest import mock

import numpy as np
from input_simulator import import_addon_module


def import_conformance_suite():
    """Import the suite against the installed extension, whose package has another name inside Blender."""
    operations = import_addon_module("frame.operations")
    support_directory = str(Path(__file__).parents[1] / "support")
    with (
        mock.patch.dict(sys.modules, {"morphnode.frame.operations": operations}),
        mock.patch.object(sys, "path", [support_directory, *sys.path]),
    ):
        import operations_conformance
    return operations_conformance


async def test_the_glsl_back_end_conforms(window):
    suite = import_conformance_suite()
    ops = import_addon_module("blender.editor.shaders").GlslOps()
    cases = suite.get_cases(type(ops))
    assert len(cases) == len(suite.CASES)
    for case in cases:
        result = case.function(ops, *map(ops.to_expression, case.inputs))
        suite.assert_conforms(case, np.array(ops.evaluate_expression(result).read().to_list()))


async def test_the_result_pane_shows_flat_graphics_as_numpy_does(window):
    solution_module, textures, panes, draw, maps = map(
        import_addon_module,
        ("frame.solution", "blender.editor.textures", "blender.editor.panes", "frame.draw", "frame.maps"),
    )
    size = 96
    y, x = np.mgrid[:size, :size] + 0.5

    def draw_plate(distance, color, sprite_x):
        coverage = np.clip(0.5 - np.minimum(distance, np.hypot(x - sprite_x, y - 8) - 3), 0, 1)[..., None]
        return np.float32(coverage * [*color, 1] + (1 - coverage) * [0.7, 0.7, 0.7, 1])

    a = draw_plate(np.maximum(abs(x - 48), abs(y - 56)) - 20, (0.5, 0, 0), 20)
    b = draw_plate(np.hypot((x - 48) / 2, y - 56) - 14, (0, 0, 0.5), 76)
    confidence = np.ones((2, 2), np.float32)
    base = solution_module.Layer(np.zeros((64, 64, 4), np.float32), True, confidence, is_flat=True)
    sprite = solution_module.Layer(
        np.tile(np.float32([-56, 0, 56, 0]) / size, (64, 64, 1)),
        True,
        confidence,
        role=solution_module.LayerRole.SUBJECT,
        mattes=np.float32(np.dstack([y < 18] * 2)),
        is_flat=True,
    )
    solution = solution_module.Solution((base, sprite), basic_rendering=False, perceptual=True)
    expected = next(draw.render_small_frames(solution, a, b, [maps.FrameParameters(0.45)]))

    inputs = import_addon_module("blender.inputs.capture").CapturedInputs({"A": a, "B": b}, (size, size))
    pane = panes.Pane(
        panes.RESULT_PANE, panes.Box(0, 0, size, size), np.full(2, float(size)), np.full(2, 0.5)
    )
    settings = textures.DisplaySettings(0.45, None, 1.0, 0.5, False, False, False, False)
    texture = textures.PaneTextures().get_texture(textures.FrameContent(inputs, solution), pane, settings)
    actual = np.array(texture.read().to_list())[::-1, :, :3] / 255
    encode_srgb = import_addon_module("core.color").linear_to_srgb
    expected = encode_srgb(encode_srgb(expected[..., :3].clip(0)) ** textures.OVERLAY_GAMMA)
    max_error = np.abs(actual - expected).max()
    assert max_error < 0.05, max_error
    assert actual[8, 45, 1] < 0.1
