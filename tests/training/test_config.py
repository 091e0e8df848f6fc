import pytest

from morphnode import MorphError
from morphnode_engine.training.config import read_overrides
from morphnode_engine.training.presets import make_config
from morphnode_engine.training.run import read_config

CONFIG_TEXT = 'preset = "paper"\nsize = 96\nminutes = 2\nablate = ["gan"]\n[weights]\nwarp = 3\n'


@pytest.mark.parametrize(
    "content", [CONFIG_TEXT.encode(), CONFIG_TEXT.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_config_file_reads_the_same_with_bom_and_crlf(tmp_path, content):
    (tmp_path / "c.toml").write_bytes(content)
    config = make_config(read_overrides(tmp_path / "c.toml"))
    assert (config.size, config.minutes, config.steps, config.ablate) == (96, 2.0, None, ("gan",))
    assert (config.weights.warp, config.weights.reconstruction) == (3.0, 10.0)


@pytest.mark.parametrize(
    ("overrides", "message_pattern"),
    [
        ({"learning_rat": 1}, "'learning_rat' is unknown .did you mean 'learning_rate'"),
        ({"weights": {"wrap": 1}}, "'weights.wrap' is unknown .did you mean 'warp'"),
        ({"weights": 3}, "'weights' must be a table"),
        ({"steps": "9"}, "'steps' must be a valid integer, not '9'"),
        ({"steps": True}, "'steps' must be a valid integer"),
        ({"steps": 0}, "'steps' must be greater than or equal to 1"),
        ({"minutes": float("nan")}, "'minutes' must be a finite number"),
        ({"axes": 3}, "'axes' must be less than or equal to 2"),
        ({"size": 100}, "multiple of 8"),
        ({"ablate": ["vgg"]}, "must be 'gan', 'local-ps'"),
        ({"ablate": ["gan", "local-ps", "reconstruction", "stn"]}, "nothing to train"),
        ({"preset": "best"}, "no preset 'best'"),
    ],
)
def test_invalid_setting_is_named(overrides, message_pattern):
    with pytest.raises(MorphError, match=message_pattern):
        make_config({"preset": "paper"} | overrides)


def test_missing_or_malformed_file_is_named(run_cli, ellipse_directory, tmp_path):
    command = ("train", ellipse_directory, "-o", tmp_path / "run", "--config", tmp_path / "c.toml")
    run_cli(*command, expected_error="Cannot read the config")
    (tmp_path / "c.toml").write_text("size: 96")
    run_cli(*command, expected_error="c.toml is not valid")
    assert not (tmp_path / "run").exists()


def test_options_override_the_file(run_cli, ellipse_directory, tmp_path):
    (tmp_path / "c.toml").write_text('preset = "paper"\nsize = 96\nwidth = 2\nframes = 3\nminutes = 1e-5')
    options = ("--size", 24, "--steps", 2, "--axes", 1, "--seed", 7, "--no-verdict")
    options += ("--ablate", "stn", "--ablate", "local-ps")
    run_cli(
        "train",
        ellipse_directory,
        "-o",
        tmp_path / "new" / "run [red]",
        "--config",
        tmp_path / "c.toml",
        *options,
    )
    config = read_config(tmp_path / "new" / "run [red]")
    assert (config.size, config.width, config.steps, config.minutes) == (24, 2, 2, None)
    assert (config.ablate, config.axes, config.seed) == (("stn", "local-ps"), 1, 7)


def test_published_changes_defaults_and_keeps_overrides():
    config = make_config({"preset": "paper", "published": True, "weights": {"warp": 3}})
    assert (config.frames, config.width, config.batch_size, config.learning_rate) == (7, 64, 1, 2e-4)
    unit_weights = dict.fromkeys(("adversarial", "transition", "identity", "endpoint"), 1)
    assert (
        config.get_loss_weights() == unit_weights | {"reconstruction": 10, "warp": 3}
        and not config.even_kernels
    )
