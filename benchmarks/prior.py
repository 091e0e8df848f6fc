"""What fine-tuning the foreground prior gains on horses, and costs on people. Usage: prior.py DATA

The prior is fine-tuned as a run does it, on the horses that no benchmark measures: once as cut-outs, and once
as photographs without their masks. The table has the mean IoU of the prior and of the solver's matte with the
true mask. samples.py describes DATA.
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from photographs import SUBJECT_SIZES
from PIL import Image
from safetensors.torch import load_file
from samples import MAX_SUBJECT_COUNT, LabeledImage, iter_masked_images, iter_pairs, to_linear

from morphnode.core.morphology import compute_iou
from morphnode.model.default import FOREGROUND_WEIGHTS, get_default_model_path
from morphnode.solve.config import DEFAULT_CONFIG
from morphnode.solve.features.image_features import ImageFeatures, extract_features
from morphnode.solve.features.proxy import Proxy
from morphnode.solve.segmentation.cosegmentation import cosegment_pair
from morphnode.solve.segmentation.sam import resize_mask
from morphnode.solve.solver import Solver
from morphnode_engine.networks.foreground import ForegroundPrior
from morphnode_engine.training.dataset import open_dataset, prepare_dataset
from morphnode_engine.training.foreground import fine_tune_on_dataset
from morphnode_engine.training.general import GeneralConfig
from morphnode_engine.training.hardware import Hardware
from morphnode_engine.training.recipe import TrainingContext


def fine_tune_on_images(shipped: ForegroundPrior, paths: list[Path], with_masks: bool) -> ForegroundPrior:
    config = GeneralConfig()
    with TemporaryDirectory() as temporary_directory:
        run_directory = Path(temporary_directory)
        image_directory = run_directory / "images"
        image_directory.mkdir()
        for path in paths:
            image = Image.open(path).convert("RGB")
            if with_masks:
                image.putalpha(Image.open(path.with_name(f"{path.stem}_mask.png")).convert("L"))
            image.save(image_directory / f"{path.stem}.png")
        prepare_dataset(image_directory, run_directory, config.size, print)
        dataset = open_dataset(image_directory, run_directory, config.size)
        context = TrainingContext(dataset, Hardware(torch.device("cpu")), run_directory, print)
        return fine_tune_on_dataset(shipped, context, config.foreground_images, config.seed)


@torch.no_grad()
def measure_pair(
    prior: ForegroundPrior, features: list[ImageFeatures], pair: tuple[LabeledImage, LabeledImage]
) -> list[list[float]]:
    """Return the IoU of the prior and of the matte, for each image of `pair`."""
    maps = [
        prior(torch.tensor(image.descriptors[None]), torch.tensor(image.saliency.reshape(1, -1)))[0].numpy()
        for image in features
    ]
    a, b = (replace(image, foreground_prior=values) for image, values in zip(features, maps, strict=True))
    result = cosegment_pair((a, b), (None, None), DEFAULT_CONFIG.mask)
    alphas = [matte.alpha for matte in result.mattes] if result else np.zeros_like(maps)
    return [
        [compute_iou(mask, resize_mask(image.labels, len(mask))) for mask in masks]
        for image, *masks in zip(pair, maps, alphas, strict=True)
    ]


def print_ious(priors: dict[str, ForegroundPrior], data_directory: Path) -> None:
    sessions = Solver(get_default_model_path(), "cpu").sessions
    for set_name, size in SUBJECT_SIZES.items():
        ious: dict[str, list[list[float]]] = {name: [] for name in priors}
        for pair in iter_pairs(iter_masked_images(data_directory / "subjects" / set_name, size)):
            images = (np.dstack([to_linear(image), np.ones_like(mask)]) for _, image, mask in pair)
            features = [extract_features(sessions, Proxy(image), DEFAULT_CONFIG.subject) for image in images]
            for name, prior in priors.items():
                ious[name] += measure_pair(prior, features, pair)
        for name, rows in ious.items():
            prior_iou, matte_iou = np.mean(rows, axis=0)
            print(f"{set_name:12} {name:12} prior {prior_iou:.3f}  matte {matte_iou:.3f}")


def main(data_directory: Path) -> None:
    shipped = ForegroundPrior().eval()
    shipped.load_state_dict(load_file(FOREGROUND_WEIGHTS))
    paths = sorted((data_directory / "subjects/horses").glob("*.jpg"))[MAX_SUBJECT_COUNT:]
    priors = {
        "shipped": shipped,
        "cut-outs": fine_tune_on_images(shipped, paths, with_masks=True),
        "photographs": fine_tune_on_images(shipped, paths, with_masks=False),
    }
    print_ious(priors, data_directory)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
