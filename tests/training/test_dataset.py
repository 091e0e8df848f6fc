import errno
import os
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from morphnode import MorphError
from morphnode.media import write_picture
from morphnode_engine.evaluation.verdict import MIN_PAIRS
from morphnode_engine.training.dataset import CACHE_FILE, open_dataset, prepare_dataset
from morphnode_engine.training.discovery import select_held_out_names
from morphnode_engine.training.general import matches
from morphnode_engine.training.loop import train
from morphnode_engine.training.recipe import Recipe


def load_dataset(directory, run_directory, size=8):
    messages = []
    prepare_dataset(directory, run_directory, size, messages.append)
    return open_dataset(directory, run_directory, size), messages


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "in" / "deep" / "er").mkdir(parents=True)
    return tmp_path / "in"


def test_mixed_formats_decode_to_srgb_code_values(directory, tmp_path):
    Image.new("RGB", (99, 51), (200, 100, 50)).save(directory / "a é #1 %d.PNG", "png")
    Image.new("L", (1, 1), 200).save(directory / "b.tif")
    Image.new("RGBA", (20, 30), (0, 255, 0, 0)).save(directory / "deep" / "c.png")
    Image.new("RGBA", (20, 30), (200, 0, 0, 128)).save(directory / "deep" / "er" / "d.webp", lossless=True)
    plate = np.full((16, 16, 4), (50, 50, 50, 1), np.float32)
    plate[3, 3] = np.nan
    write_picture(directory / "e.exr", plate)
    dataset, _ = load_dataset(directory, tmp_path / "run")
    code_values = dataset.read_bytes(range(5)).flatten(2).int()
    assert (code_values.amin(2) == code_values.amax(2)).all()
    assert code_values[:4, :, 0].tolist() == [
        [200, 100, 50, 255],
        [200, 200, 200, 255],
        [0] * 4,
        [100, 0, 0, 128],
    ]
    assert code_values[4, 3, 0] == 255 and code_values[4, 0, 0] > 50


def test_exif_orientation_is_applied(directory, tmp_path):
    upright = Image.new("RGB", (32, 32), "white")
    upright.paste("black", (0, 0, 32, 16))
    exif = Image.Exif()
    exif[0x0112] = 6
    upright.save(directory / "a.jpg")
    upright.rotate(90).save(directory / "b.jpg", exif=exif)
    untagged, tagged = load_dataset(directory, tmp_path / "run")[0].read_images([0, 1])
    assert (untagged - tagged).abs().max() < 0.05


def test_unreadable_files_are_named_and_skipped(write_ellipses, directory, tmp_path):
    write_ellipses(directory, 3)
    (directory / "text.png").write_text("not an image")
    (directory / "cut.png").write_bytes((directory / "0000.png").read_bytes()[:100])
    (directory / "._0000.png").write_text("left by macOS")
    dataset, messages = load_dataset(directory, tmp_path / "run")
    skipped = [message for message in messages if message.startswith("Skipped")]
    assert len(dataset.paths) == 3
    assert len(skipped) == 2 and "cut.png" in skipped[0] and "text.png" in skipped[1]


def test_too_few_images_fail_without_blocking_the_next_attempt(run_cli, write_ellipses, directory, tmp_path):
    command = ("train", directory, "-o", tmp_path / "run", "--preset", "paper", "--size", 24, "--steps", 1)
    command += ("--no-verdict",)
    run_cli(*command, expected_error="no images")
    write_ellipses(directory, 1)
    run_cli(*command, expected_error="at least two readable images")
    run_cli("train", directory / "0000.png", "-o", tmp_path / "run", expected_error="not a directory")
    write_ellipses(directory, 2)
    assert "Saved step 1" in run_cli(*command)


def test_held_out_images_are_never_sampled(ellipse_directory, tmp_path):
    dataset, _ = load_dataset(ellipse_directory, tmp_path / "run")
    a, b = dataset.sample_pairs(np.random.default_rng(0), 2000)
    assert len(dataset.held_out_indices) == 2
    sampled = {*a, *b, *dataset.sample_indices(np.random.default_rng(0), 2000)}
    assert sampled == set(range(40)) - set(dataset.held_out_indices)
    assert all(x != y for x, y in zip(a, b, strict=True))
    assert dataset.get_preview_pairs(6) == ([dataset.held_out_indices[0]], [dataset.held_out_indices[1]])


def test_a_directory_of_50_images_holds_out_enough_for_a_verdict():
    counts = [len(select_held_out_names([f"{i}.png" for i in range(count)])) for count in (9, 49, 50, 200)]
    assert counts == [0, 2, MIN_PAIRS, 10]


def test_run_that_is_interrupted_after_writing_a_cache_can_start_again(
    ellipse_directory, tiny_settings, weights_without_vgg, tmp_path, monkeypatch
):
    def write_cache_and_interrupt(_, context):
        (context.run_directory / matches.CACHE_FILE).touch()
        raise KeyboardInterrupt

    settings = tiny_settings | {"steps": 1, "weights": weights_without_vgg}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Recipe, "run_initial_fit", write_cache_and_interrupt)
        train(ellipse_directory, tmp_path, settings, quiet=True)
    assert train(ellipse_directory, tmp_path, settings, quiet=True).steps == 1


def test_explicit_split_is_used(write_ellipses, directory, tmp_path):
    write_ellipses(directory / "train", 4)
    write_ellipses(directory / "val", 3)
    dataset, _ = load_dataset(directory, tmp_path / "run")
    assert [dataset.paths[index].parent.name for index in dataset.held_out_indices] == ["val"] * 3


def test_nested_run_directories_are_excluded(write_ellipses, directory, tmp_path):
    write_ellipses(directory, 2)
    write_ellipses(directory / "run" / "previews", 1)
    (directory / "run" / "run.json").write_text("{}")
    assert len(load_dataset(directory, tmp_path / "next")[0].paths) == 2


def test_run_keeps_its_images_when_the_directory_changes(write_ellipses, directory, tmp_path):
    run_directory = tmp_path / "run"
    original_images = load_dataset(write_ellipses(directory, 3), run_directory)[0].read_images(range(3))
    Image.new("RGB", (8, 8)).save(directory / "00.png")
    assert "did not begin with" in load_dataset(directory, run_directory)[1][0]
    (run_directory / CACHE_FILE).unlink()
    assert load_dataset(directory, run_directory)[0].read_images(range(3)).equal(original_images)
    (run_directory / CACHE_FILE).unlink()
    (directory / "0001.png").unlink()
    with pytest.raises(MorphError, match=r"0001\.png"):
        load_dataset(directory, run_directory)


def test_memory_does_not_grow_with_the_image_count(write_ellipses, tmp_path):
    peaks = []
    for count in (40, 400):
        directory = write_ellipses(tmp_path / str(count), count, size=8)
        tracemalloc.start()
        dataset, _ = load_dataset(directory, tmp_path / f"run{count}", size=128)
        for index in dataset.train_indices:
            dataset.read_bytes([index])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 2 * peaks[0] < 400 * 4 * 128**2


def test_every_file_is_either_loaded_or_named(write_ellipses, directory, tmp_path):
    write_ellipses(directory, 2)
    Image.new("RGB", (8, 8)).save(directory / "download.jfif", "jpeg")
    unreadable_names = ["IMG_1.HEIC", "IMG_2.CR3", "IMG_3.CR3", "deep/layers.xcf", "no_suffix"]
    for name in unreadable_names:
        (directory / name).write_bytes(b"\0" * 16)
    dataset, messages = load_dataset(directory, tmp_path / "run")
    assert ("download.jfif" in "".join(messages)) != (directory / "download.jfif" in dataset.paths)
    assert all(name in "".join(messages) for name in unreadable_names)


def test_many_unsupported_files_are_summarized(write_ellipses, directory, tmp_path):
    write_ellipses(directory, 2)
    for index in range(10):
        (directory / f"{index}.CR3").touch()
    _, messages = load_dataset(directory, tmp_path / "run")
    assert messages[1].endswith("format: 0.CR3, 1.CR3, 2.CR3 and 7 more of that type.")


def test_unlistable_subdirectory_is_an_error(write_ellipses, directory, tmp_path, monkeypatch):
    def scan_directory(path, real_scandir=os.scandir):
        if os.fspath(path).endswith("deep"):
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return real_scandir(path)

    write_ellipses(directory, 2)
    monkeypatch.setattr(os, "scandir", scan_directory)
    with pytest.raises(MorphError, match=r"deep: Permission denied"):
        load_dataset(directory, tmp_path / "run")
