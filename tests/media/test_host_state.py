"""The readers leave the host program's global state unchanged."""

import subprocess
import sys
import warnings

import pytest
from PIL import Image

from morphnode import MorphError
from morphnode.media import read_picture

PROGRAM = """
import logging, warnings
import av, cv2, imagecodecs, numpy, onnxruntime, OpenImageIO, pillow_heif
from PIL import Image

def get_state():
    logger = logging.getLogger("imagecodecs")
    return (
        Image.MAX_IMAGE_PIXELS, list(warnings.filters), logger.level, list(logger.filters),
        list(logging.root.handlers), OpenImageIO.get_int_attribute("openexr:core"), cv2.getNumThreads(),
        av.logging.get_level(), "HEIF" in Image.OPEN,
    )

OpenImageIO.attribute("openexr:core", 0)
expected = get_state()
from morphnode import read_picture, write_picture
import morphnode.media.clips, morphnode.media.heic_reader, morphnode.media.movie_reader
for name in ("a.png", "a.jpg", "a.exr", "a.tif"):
    write_picture(name, numpy.ones((4, 4, 3)))
    read_picture(name)
assert get_state() == expected, (get_state(), expected)
"""


def test_importing_and_using_the_readers_changes_no_global_state(tmp_path):
    result = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "gif", "avif"])
def test_pillows_size_warning_is_suppressed_and_its_limit_is_reported(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.new("RGB", (64, 64)).save(path)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 2400)  # the ratio of its default to `MAX_PIXELS`
    with warnings.catch_warnings(action="error"):
        assert read_picture(path).pixels.shape == (64, 64, 4)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    with pytest.raises(MorphError, match=r"over the limit of 0\.002 megapixels"):
        read_picture(path)
