"""The dependency check for commands that need the optional `train` extra."""

from importlib.util import find_spec

from morphnode import MorphError

TRAINING_MODULES = ("torch", "timm", "onnxscript", "tensorboard", "filelock", "cv2", "skimage")


def require_training(command: str) -> None:
    if not all(map(find_spec, TRAINING_MODULES)):
        raise MorphError(
            f'`morphnode {command}` needs the training packages: run `pip install ".[train]"`'
            " in morphnode's source directory."
        )
