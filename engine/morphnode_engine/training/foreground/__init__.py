"""Training the foreground prior: from scratch on the open data, or fine-tuned on a run's own images."""

from morphnode_engine.training.foreground.fine_tuning import fine_tune_on_dataset
from morphnode_engine.training.foreground.shipped import train_foreground_prior

__all__ = ["fine_tune_on_dataset", "train_foreground_prior"]
