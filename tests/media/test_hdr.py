from fractions import Fraction

import av
import numpy as np
import pytest

from morphnode.core.cicp import BT2020, HLG, PQ
from morphnode.media.clips import Clip
from morphnode.media.color_spaces import ColorSpace
from morphnode.media.encoding import Encoding
from morphnode.media.hdr import apply_tone_mapping
from morphnode.media.movie_writer import write_movie
from morphnode.media.read import DecodedImage

# From ITU-R BT.2087.
REC2020_TO_709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)
LUMA_WEIGHTS = np.array([0.2627, 0.678, 0.0593])


def compute_nits(signal, transfer):
    """The equations of ITU-R BT.2100. HLG assumes a display of 1,000 cd/m²."""
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        return 10_000 * ((root - 0.8359375) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
    scene = np.where(
        signal < 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    )
    return 1000 * (scene @ LUMA_WEIGHTS) ** 0.2 * scene


@pytest.mark.parametrize("transfer", [HLG, PQ])
@pytest.mark.parametrize("signal", [(0.75, 0.75, 0.75), (1, 1, 1), (0.7, 0.4, 0.2)])
def test_hdr_decoding_matches_bt2100(tmp_path, transfer, signal):
    signal = np.array(signal, float)
    luma = signal @ LUMA_WEIGHTS
    code_values = [
        64 + 876 * luma,
        512 + 896 * (signal[2] - luma) / 1.8814,
        512 + 896 * (signal[0] - luma) / 1.4746,
    ]
    with av.open(str(tmp_path / "a.mov"), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"})
        codec = stream.codec_context
        codec.width = codec.height = 16
        codec.pix_fmt = "yuv420p10le"
        codec.colorspace = codec.color_primaries = BT2020
        codec.color_trc = transfer
        frame = av.VideoFrame(16, 16, "yuv420p10le")
        for plane, code_value in zip(frame.planes, code_values, strict=True):
            plane.update(np.full(plane.buffer_size // 2, round(code_value), np.uint16))
        container.mux(stream.encode(frame))
        container.mux(stream.encode())
    expected = REC2020_TO_709 @ compute_nits(signal, transfer) / 203
    linear = next(Clip.open(tmp_path / "a.mov").read_frames(DecodedImage.to_linear_rgba))[8, 8, :3]
    assert linear == pytest.approx(expected, abs=0.008 * expected.max())


@pytest.mark.parametrize("transfer", [HLG, PQ])
@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
def test_hdr_movie_round_trip_keeps_tags_and_values(tmp_path, name, transfer):
    linear = np.tile(np.float32([4, 2, 0.5, 1]), (7, 9, 1))
    color_space = ColorSpace(None, BT2020, transfer)
    write_movie(
        tmp_path / name,
        [Encoding(16, alpha=False, color_space=color_space)(linear)],
        Fraction(24),
        color_space,
    )
    clip = Clip.open(tmp_path / name)
    assert (clip.header.color_space, clip.header.depth) == (color_space, 16)
    assert next(clip.read_frames(DecodedImage.to_linear_rgba))[3, 3] == pytest.approx(linear[3, 3], abs=0.06)


@pytest.mark.parametrize("color", [(1, 1, 1), (1, 0.5, 0.2), (1, -0.075, -0.011)])
def test_tone_mapping_is_monotonic_and_never_clips(color):
    image = np.ones((1, 200, 4), np.float32)
    image[0, :, :3] = np.geomspace(0.001, 10_000 / 203, 200)[:, None] * color
    mapped = apply_tone_mapping(image)
    assert mapped.min() > 0 and mapped[..., :3].max() < 1
    assert (np.diff(mapped[0, :, :3], axis=0) > 0).all()
    if min(color) > 0:
        assert mapped[0, :100] == pytest.approx(image[0, :100], rel=1e-4)
        assert mapped[0, -1, :3] / mapped[0, -1, 0] == pytest.approx(color, rel=1e-4)
    assert apply_tone_mapping(image / 4) == pytest.approx(mapped / 4, abs=1e-5), (
        "the result is independent of alpha"
    )
