"""The files of `--debug-dir`: each solve's diagnostics as JSON, and its debug images."""

import json
from collections.abc import Mapping
from pathlib import Path

from ..core.atomic import report_write_errors
from ..media.write import write_staged_image
from ..render import Morph
from ..solve.debug_images import DEBUG_IMAGE_NAMES
from ..solve.video.sequence import get_sample_indices
from .inputs import Inputs


def list_debug_files(directory: Path) -> list[Path]:
    """Return the paths for one solve: the JSON file, and then one PNG for each of `DEBUG_IMAGE_NAMES`."""
    return [directory / "diagnostics.json", *(directory / f"{name}.png" for name in DEBUG_IMAGE_NAMES)]


class DebugOutput:
    """A pair or footage is written to `directory`, and a chain to one subdirectory for each transition."""

    def __init__(self, directory: Path, inputs: Inputs) -> None:
        self._inputs = inputs
        transition_count = inputs.job.transition_count
        digit_count = len(str(transition_count))
        self._pending_files = {
            index: list_debug_files(
                directory / f"transition_{index + 1:0{digit_count}}" if transition_count > 1 else directory
            )
            for index in range(transition_count)
        }
        self.files = [path for paths in self._pending_files.values() for path in paths]

    def record_frame(
        self, frame_index: int, transition: int, morph: Morph, staged_paths: Mapping[Path, Path]
    ) -> None:
        """Write a transition's files on its first frame, or footage's on its reference frame."""
        if transition not in self._pending_files:
            return
        diagnostics = morph.diagnostics
        assert diagnostics is not None
        clip_a, clip_b = self._inputs.get_clip_pair(transition)
        document = {"a": str(clip_a.path), "b": str(clip_b.path), **diagnostics.to_dict()}
        if self._inputs.is_footage:
            sample_indices = get_sample_indices(self._inputs.footage_frame_count)
            if frame_index != sample_indices[diagnostics.reference_sample or 0]:
                return
            document["frame"] = self._inputs.job.start_frame + frame_index
        json_path, *image_paths = self._pending_files.pop(transition)
        with report_write_errors(json_path):
            staged_paths[json_path].write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
        images = morph.render_debug_images()
        for path in image_paths:
            with report_write_errors(path):
                write_staged_image(staged_paths[path], images[path.stem])
