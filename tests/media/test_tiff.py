"""TIFF output, decoded by libraries that share no code with the writer."""

import cv2
import imagecodecs
import numpy as np
import pytest
from PIL import Image

from morphnode.media.color_spaces import ColorSpace
from morphnode.media.encoding import Encoding
from morphnode.media.read import decode_image
from morphnode.media.write import write_samples


def create_samples(shape, depth):
    random = np.random.default_rng(0)
    if depth == 32:
        return random.normal(0, 100, shape).astype(np.float32)
    return random.integers(0, 2**depth, shape, f"uint{depth}")


@pytest.mark.parametrize("depth", [8, 16, 32])
@pytest.mark.parametrize("channel_count", [3, 4])
@pytest.mark.parametrize("shape", [(1, 1), (3, 4), (4, 1), (64, 5), (75, 301)], ids=str)
def test_samples_and_alpha_mode_round_trip(tmp_path, capfd, shape, channel_count, depth):
    path = tmp_path / "a.tif"
    samples = create_samples((*shape, channel_count), depth)
    write_samples(path, samples, Encoding(depth))
    decoded = decode_image(path)
    assert decoded.header.depth == depth
    assert np.array_equal(decoded.samples, samples)
    assert np.array_equal(imagecodecs.tiff_decode(path.read_bytes()).reshape(samples.shape), samples)
    if channel_count == 4:
        assert decoded.header.is_premultiplied == (depth == 32)
    else:
        assert np.array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED)[..., ::-1], samples)
    if depth == 8:
        with Image.open(path) as image:
            assert np.array_equal(image, samples)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("depth", [8, 16, 32])
def test_non_contiguous_samples_round_trip(tmp_path, depth):
    samples = create_samples((40, 50, 4), depth).swapaxes(0, 1)[::-1, :, :3]
    write_samples(tmp_path / "a.tif", samples, Encoding(depth))
    assert np.array_equal(decode_image(tmp_path / "a.tif").samples, samples)


@pytest.mark.parametrize("depth", [8, 16, 32])
def test_icc_profile_is_embedded_only_with_integer_samples(tmp_path, depth):
    profile = imagecodecs.cms_profile("adobergb")
    encoding = Encoding(depth, color_space=ColorSpace(profile))
    write_samples(tmp_path / "a.tif", create_samples((4, 4, 3), depth), encoding)
    assert decode_image(tmp_path / "a.tif").header.icc_profile == (profile if depth < 32 else None)


def test_gradient_is_compressed(tmp_path):
    samples = np.arange(256 * 256, dtype=np.uint16).reshape(256, 256, 1).repeat(3, axis=2)
    write_samples(tmp_path / "a.tif", samples, Encoding(16))
    assert (tmp_path / "a.tif").stat().st_size < samples.nbytes / 10
