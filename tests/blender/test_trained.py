"""From a directory of images to a render, as the training guide describes."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs PyTorch")


@pytest.mark.exhaustive
def test_a_freshly_trained_generator_shows_in_the_render(scene_fixture, tmp_path):
    from morphnode import Model
    from morphnode_engine.training.loop import train
    from morphnode_export.run import export_run

    for index in range(4):
        scene_fixture.write_image(
            scene_fixture.draw_face((0.6 + index / 10, 0.5), 0.3, (index / 4, 0.3, 0.1)), f"{index}.png"
        )
    settings = {"preset": "paper", "size": 32, "width": 8, "frames": 3, "steps": 5}
    train(tmp_path, tmp_path / "run", settings, device="cpu", quiet=True)
    export_run(tmp_path / "run", tmp_path / "faces.morph")
    morph = Model(tmp_path / "faces.morph", device="cpu").solve(scene_fixture.a, scene_fixture.b)

    def mean_error(x, y):
        return np.abs(x - y).mean()

    scene_fixture.add_morph(model=tmp_path / "faces.morph")
    without_generator, with_generator = (
        scene_fixture.render({"Time": 0.5, "Generator": strength}) for strength in (0, 1)
    )
    effect = mean_error(with_generator, without_generator)
    assert effect > 0.005
    assert mean_error(without_generator, morph.frame(0.5, generator=0)) < 0.1 * effect
    assert mean_error(with_generator, morph.frame(0.5)) < 0.1 * effect
    assert mean_error(scene_fixture.render({"Time": 1}), scene_fixture.b) < 1e-4

    scene_fixture.set_inputs(scene_fixture.node, {"Separate Style": True})
    scene_fixture.bpy.ops.morphnode.solve()
    styled = scene_fixture.render({"Time": 0.25, "Style": 0.75})
    styled_without_generator = morph.frame(0.25, 0.75, generator=0)
    assert mean_error(styled, morph.frame(0.25, 0.75)) < 0.1 * mean_error(styled, styled_without_generator)
