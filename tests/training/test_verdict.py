import json
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest

from morphnode import Morph, MorphError
from morphnode.frame.solution import Solution
from morphnode.media import read_picture
from morphnode_cli import verdict as verdict_module
from morphnode_engine.evaluation.methods import make_dissolve
from morphnode_engine.evaluation.verdict import Change, Verdict, compare_models, estimate_change, select_pairs

# Plain pixels stand in for the networks' features.
EXTRACTORS = SimpleNamespace(
    compute_inception_features=lambda frames: np.array([frame[..., 3].mean(0) for frame in frames]),
    compute_step_distances=lambda frames: [np.abs(frames[0] - frames[1]).mean()],
)


def draw_bar(left):
    image = np.zeros((32, 32, 4), np.float32)
    image[8:24, left : left + 10] = 1
    return image


def make_aligned_morph(a, b):
    displacement = np.zeros((8, 8, 2), np.float32)
    displacement[..., 0] = (b[16, :, 3].argmax() - a[16, :, 3].argmax()) / 32
    return Morph(Solution.from_field(np.dstack([-displacement, displacement])), a, b)


def compare_methods(before, after, count=6):
    pairs = [(draw_bar(6), draw_bar(12 + 2 * (index % 2))) for index in range(count)]
    real_features = EXTRACTORS.compute_inception_features([draw_bar(left) for left in range(6, 15)])
    return compare_models(
        lambda a, b: {"old": before(a, b), "new": after(a, b)}, "new", pairs, real_features, EXTRACTORS
    )


def test_improvement_regression_and_no_change_are_each_reported():
    (gain,) = compare_methods(make_dissolve, make_aligned_morph).describe_changes()
    (loss,) = compare_methods(make_aligned_morph, make_dissolve).describe_changes()
    assert "Against the old model, the result is better in IoU and Mismatch and Ghost %" in gain
    assert "no better: it is worse in IoU and Mismatch and Ghost %" in loss
    assert (
        "no better: nothing changed"
        in compare_methods(make_aligned_morph, make_aligned_morph).describe_changes()[0]
    )
    assert "Too few" in compare_methods(make_dissolve, make_aligned_morph, count=4).describe_changes()[0]


def test_photographs_are_not_judged_by_silhouettes():
    images = np.random.default_rng(0).random((6, 32, 32, 4), np.float32)
    images[..., 3] = 1
    verdict = compare_models(
        lambda a, b: {"old": make_dissolve(a, b), "new": make_dissolve(a, b)},
        "new",
        pairwise(images),
        EXTRACTORS.compute_inception_features(images),
        EXTRACTORS,
    )
    assert set(verdict.scores["new"]) == set(verdict.changes["old"]) == {"mismatch", "folds", "kid"}


def test_sheet_starts_with_the_pair_that_changed_most():
    (old, _), (new, frames), *others = compare_methods(make_dissolve, make_aligned_morph, count=8).sequences
    assert (old, new, len(others)) == ("old", "new", 10) and np.array_equal(frames[-1], draw_bar(14))


def test_change_must_be_significant_and_visible_in_the_table():
    def describe_first_change(**changes):
        return Verdict(9, {}, {"old": changes}, []).describe_changes()[0]

    assert "nothing changed" in describe_first_change(outline_iou=Change(0.05, 0.02), folds=Change(1e-6, 0))
    assert "mixed: better in IoU, but worse in Fold %" in describe_first_change(
        outline_iou=Change(0.07, 0.02), folds=Change(0.1, 0)
    )


def test_jackknife_of_a_mean_equals_its_standard_error():
    before, after = np.random.default_rng(0).normal(size=(2, 9))
    change = estimate_change(lambda pairs: before[pairs].mean(), lambda pairs: after[pairs].mean(), 9)
    assert change == pytest.approx(((after - before).mean(), (after - before).std(ddof=1) / 3))


def test_pairs_share_an_image_only_in_a_small_set():
    assert sorted(np.ravel(select_pairs(range(100)))) == list(range(32))
    assert sorted(select_pairs([3, 5, 8])) == [(3, 5), (5, 8), (8, 3)] and select_pairs([3, 5]) == [(3, 5)]


@pytest.mark.exhaustive
def test_train_ends_with_a_verdict_that_cannot_fail_the_run(run_cli, write_ellipses, tmp_path, monkeypatch):
    write_ellipses(tmp_path / "images" / "train", 3)
    write_ellipses(tmp_path / "images" / "val", 2)
    arguments = ("train", tmp_path / "images", "-o", tmp_path / "run")
    stdout = run_cli(*arguments, "--preset", "paper", "--size", 32, "--steps", 20)
    document = json.loads((tmp_path / "run" / "verdict" / "scores.json").read_text())
    assert document["step"] == 20 and all(sentence in stdout for sentence in document["verdict"])
    shipped, before, after = (
        document["scores"][name]["outline_iou"] for name in ("shipped", "untrained", "trained")
    )
    assert before < after and before < shipped
    assert read_picture(tmp_path / "run" / "verdict" / "sheet.png").pixels.shape[0] > 3 * 32

    def fail_offline(*_, **__):
        raise MorphError("There is no network.")

    monkeypatch.setattr(verdict_module, "Model", fail_offline)
    assert "spent its budget" in run_cli(*arguments, "--resume")
