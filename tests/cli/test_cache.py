"""Cached solutions, `--no-cache` and `clear-cache`."""

import shutil
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from morphnode import GuidePair, Guides, SubjectClick, write_guides
from morphnode.animation import result_cache
from morphnode.animation.serialization import deserialize_value, serialize_value
from morphnode.animation.solve_canvas import compute_solve_size
from morphnode.core.placement import Placement
from morphnode.frame.solution import Layer, LayerRole, MatteMode, Solution
from morphnode.guides.layer_edits import LayerEdits, MatteEdge, SubjectLink, SubjectStroke
from morphnode.model.model_file import read_model, write_model
from morphnode.model.sessions import Sessions
from morphnode.render.disk_cache import DIRECTORY_VARIABLE, KERNEL_CACHE, SOLUTION_CACHE, DiskCache
from morphnode.solve.settings import Settings
from morphnode.solve.solver import Solver
from morphnode_cli.app import app


@pytest.fixture
def count_solves(run_morph, monkeypatch):
    """Run `morphnode morph` with the cache into a new `out`, and return the number of its solves."""
    solves = []
    solve = Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda *arguments: solves.append(None) or solve(*arguments))

    def run_and_count(arguments="a.png b.png", **options):
        solves.clear()
        shutil.rmtree("out", ignore_errors=True)
        run_morph(f"-o out/f_#.png --frames 3 --device cpu {arguments}", use_cache=True, **options)
        return len(solves)

    return run_and_count


def write_noise(path, size, seed):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8)).save(path)


@pytest.mark.parametrize(
    "options", ["--frames 4 --easing in-out", "--size 300", "--size 77", "--depth 16 --generator 0.5"]
)
def test_other_timing_size_or_format_is_a_hit_with_uncached_frames(count_solves, read_frames, options):
    write_noise("a.png", (500, 449), 0)
    assert count_solves("a.png b.png --frames 2") == 1
    assert count_solves(f"a.png b.png {options}") == 0
    cached_frames = read_frames()
    assert count_solves(f"a.png b.png {options} --no-cache") == 1
    np.testing.assert_array_equal(cached_frames, read_frames())


@pytest.mark.parametrize(
    "options",
    [
        "--stiffness 0.6", "--layers 1", "--mix perceptual", "--even-pace", "--style 0.5", "--mirror-b",
        "--mask-a white.png", "--guides guides.json", "--size 32x32", "--debug-dir debug",
    ],
)  # fmt: skip
def test_other_solve_option_is_a_miss(count_solves, options):
    write_guides("guides.json", Guides([GuidePair([20, 10], [22, 12])]))
    assert [count_solves(), count_solves(f"a.png b.png {options}"), count_solves()] == [1, 1, 0]


def test_key_is_the_content_of_the_images(count_solves):
    shutil.copy("b.png", "copy.png")
    assert [count_solves(), count_solves("a.png copy.png"), count_solves("b.png a.png")] == [1, 0, 1]
    write_noise("b.png", (48, 32), 9)
    assert count_solves() == 1


def test_chain_solves_only_its_new_pairs(count_solves):
    assert [count_solves(), count_solves("red.png a.png b.png blue.png")] == [1, 2]


def test_changed_model_is_a_miss(count_solves, sliding_model):
    path = Path(shutil.copy(sliding_model, "copy.morph"))
    assert [count_solves(model=path), count_solves(model=path)] == [1, 0]
    info, graphs = read_model(path)
    write_model(path, replace(info, axes=1), graphs)
    assert count_solves(model=path) == 1


def test_changed_source_file_is_a_miss(count_solves, monkeypatch):
    assert (result_cache.PACKAGE_DIRECTORY / "solve/solver.py").is_file()
    source_path = Path("package/solve/solver.py")
    source_path.parent.mkdir(parents=True)
    source_path.write_text("LIMIT = 1")
    monkeypatch.setattr(result_cache, "PACKAGE_DIRECTORY", Path("package"))
    assert [count_solves(), count_solves()] == [1, 0]
    source_path.write_text("LIMIT = 2")
    assert count_solves() == 1


def test_no_cache_writes_no_solution(count_solves):
    assert count_solves("a.png b.png --no-cache") == 1 and not SOLUTION_CACHE.directory.exists()


def test_unwritable_cache_does_not_fail_a_job(count_solves, monkeypatch):
    monkeypatch.setenv(DIRECTORY_VARIABLE, "red.png")
    assert [count_solves(), count_solves()] == [1, 1]


def test_hit_repeats_the_warnings(run_morph, monkeypatch):
    solve = Solver.solve
    monkeypatch.setattr(Solver, "solve", lambda *arguments: replace(solve(*arguments), warnings=("Weak.",)))
    arguments = "a.png b.png -o f.png --time 0.5 --overwrite"
    first_output = run_morph(arguments, use_cache=True)
    monkeypatch.delattr(Solver, "solve")
    assert "Weak." in first_output and run_morph(arguments, use_cache=True) == first_output


def test_hit_still_reports_a_cuda_failure(count_solves, run_morph, monkeypatch):
    count_solves()
    monkeypatch.setattr("morphnode.model.cuda.has_cuda_driver", lambda: False)
    run_morph("a.png b.png -o f.png --time 0.5 --device cuda", "CUDA could not be used", use_cache=True)


@pytest.mark.parametrize("layer_count", [1, pytest.param(2, marks=pytest.mark.exhaustive)])
def test_photographs_reuse_their_crops_solution_and_features(
    count_solves, read_frames, monkeypatch, layer_count
):
    Image.fromarray(data.astronaut()).save("a.png")
    Image.fromarray(data.chelsea()).save("b.png")
    arguments = f"a.png b.png --layers {layer_count} --size"
    stored_contents = []
    write_entry = DiskCache.write_entry

    def record_entry(cache, key, content):
        if cache is SOLUTION_CACHE:
            stored_contents.append(content)
        write_entry(cache, key, content)

    monkeypatch.setattr(DiskCache, "write_entry", record_entry)
    assert count_solves(f"{arguments} 160x90", model=None) == 1
    solved_frames = read_frames()
    stored_types = [type(deserialize_value(content)).__name__ for content in stored_contents]
    assert set(stored_types) == {"list", "SubjectBoxes", "Solution"}  # so no midpoint of the diagnostics
    with monkeypatch.context() as patch:
        patch.setattr(Sessions, "__init__", lambda *_: pytest.fail("The networks were loaded."))
        assert [count_solves(f"{arguments} {size}", model=None) for size in ("320x180", "160x90")] == [0, 0]
    np.testing.assert_array_equal(read_frames(), solved_frames)

    # With no masks, this option changes the key of the solution, but not the solution.
    graph_names = []
    run = Sessions.run
    monkeypatch.setattr(
        Sessions, "run", lambda self, name, **inputs: graph_names.append(name) or run(self, name, **inputs)
    )
    assert count_solves(f"{arguments} 160x90 --exact-masks", model=None) == 1
    assert "generator" in graph_names and not {"features", "embedder"}.intersection(graph_names)
    np.testing.assert_array_equal(read_frames(), solved_frames)


def test_clear_cache_deletes_only_entries(tmp_path, monkeypatch):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path))
    for cache in (SOLUTION_CACHE, KERNEL_CACHE):
        cache.directory.mkdir()
        for name in ("notes.txt", "mine.morphcache", "0" * 64):
            (cache.directory / name).touch()
    expected_paths = set(tmp_path.rglob("*"))
    for cache in (SOLUTION_CACHE, KERNEL_CACHE):
        cache.write_entry(b"key", bytes(10**5))
    result = CliRunner().invoke(app, ["clear-cache"], catch_exceptions=False)
    assert result.exit_code == 0 and "Deleted 0.2 MB" in result.output
    assert set(tmp_path.rglob("*")) == expected_paths


@pytest.mark.parametrize(
    ("first_size", "output_size", "expected_size"),
    [
        ((6000, 4000), (6000, 4000), (6000, 4000)),
        ((1024, 683), (512, 342), (1024, 683)),
        ((6000, 4000), (600, 400), (1764, 1176)),
        ((512, 512), (640, 360), (1920, 1080)),
        ((32, 32), (64, 64), (64, 64)),
        ((1024, 683), (4000, 10), (4000, 10)),
    ],
)
def test_solve_size(first_size, output_size, expected_size):
    assert compute_solve_size(first_size, output_size) == expected_size


def test_serialization_keeps_values_and_types():
    field = np.random.default_rng(0).random((4, 3, 3), np.float32).T
    layer = Layer(field, True, field[..., 0], role=LayerRole.SUBJECT, matte_modes=(MatteMode.EXACT,) * 2)
    solution = Solution((layer,), white_level=np.float32(1.1), placements=(Placement((0.1, 0.7)),) * 2)
    restored = deserialize_value(serialize_value(solution))
    for expected, actual in ((layer, restored.layers[0]), (solution, replace(restored, layers=(layer,)))):
        for name in (member.name for member in fields(expected)):
            assert repr(getattr(actual, name)) == repr(getattr(expected, name))
    np.testing.assert_array_equal(restored.layers[0].field, field, strict=True)


def test_every_kind_of_guide_changes_the_serialized_settings():
    square = [[0.2, 0.2], [0.2, 0.4], [0.4, 0.4], [0.4, 0.2]]
    variants = [
        Guides(),
        Guides([GuidePair(square, square)]),
        Guides([GuidePair(square, square, closed=True, rigid=True)]),
        Guides(clicks=[SubjectClick("a", [0.5, 0.5])]),
        Guides(clicks=[SubjectClick("a", [0.5, 0.5], remove=True)]),
        Guides(edits=LayerEdits(strokes=[SubjectStroke("a", square, 0.1)])),
        Guides(edits=LayerEdits(edges=[MatteEdge("a", grow=0.1)])),
        Guides(edits=LayerEdits(links=[SubjectLink([0.5, 0.5], [0.4, 0.4])])),
        Guides(edits=LayerEdits(strategy="single_warp")),
    ]
    assert len({serialize_value(Settings().with_guides(guides)) for guides in variants}) == len(variants)
