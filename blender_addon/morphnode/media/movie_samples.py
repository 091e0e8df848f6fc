"""Converting between PyAV video frames and (H, W, 3 or 4) arrays of RGB or straight RGBA code values."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from typing import Any

import av
import numpy as np
from av.filter import Graph
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray

from ..core.cicp import BT2020, HDR_TRANSFERS, UNSPECIFIED
from ..frame.operations import Value
from ..render.filters import map_pixels
from ..render.jit import JitOps
from ..render.plates import Size, get_image_size
from ..render.strips import assemble_strips

# FFmpeg's color range codes.
LIMITED_RANGE = 1
_FULL_RANGE = 2
# By bytes per sample and channel count.
_PIXEL_FORMATS = {(1, 3): "rgb24", (1, 4): "rgba", (2, 3): "rgb48le", (2, 4): "rgba64le"}
# FFmpeg's default conversions have errors of a few code values.
_ACCURATE_INTERPOLATION = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# FFmpeg expands Y'CbCr to 16 bits with a shift, so its white is this fraction of 65535.
_SHIFTED_WHITE = 255 * 256 / 65535
_MAX_STANDARD_DEFINITION_HEIGHT = 576
# The `bwdif` parity for each of FFmpeg's field order codes.
_PARITY_BY_FIELD_ORDER = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}
# These codecs flag each frame, and an interlaced stream may contain progressive frames.
_CODECS_WITH_FRAME_FLAGS = ("mpeg2video", "h264")


def convert_frame_to_rgb(frame: Any, size: Size, reformatter: VideoReformatter) -> NDArray[Any]:
    """Return upright uint8 or uint16 samples. `size` is in square pixels, before any rotation."""
    components = frame.format.components
    channel_count = 3 + any(component.is_alpha for component in components)
    bit_depth = components[0].bits
    rgb_frame = reformatter.reformat(
        frame,
        *size,
        _PIXEL_FORMATS[1 + (bit_depth > 8), channel_count],
        src_colorspace=_guess_matrix(frame) if frame.colorspace == UNSPECIFIED else None,
        interpolation=_ACCURATE_INTERPOLATION,
    )
    samples: NDArray[Any] = rgb_frame.to_ndarray()
    if bit_depth > 8 and frame.format.name.startswith("yuv"):
        white = 1.0 if frame.color_range == _FULL_RANGE else _SHIFTED_WHITE
        opaque = (2**16 - 2 ** (16 - bit_depth)) / 65535
        samples = _scale_code_values(samples, 1 / white, 1 / opaque)
    return _apply_display_matrix(samples, frame.side_data.get("DISPLAYMATRIX"))


def convert_rgb_to_frame(samples: NDArray[Any], encoder: Any, reformatter: VideoReformatter) -> Any:
    """Return a frame with the pixel format, matrix and color tags of `encoder`."""
    if samples.itemsize == 2:
        samples = _scale_code_values(samples, _SHIFTED_WHITE, 1.0)
    pixel_format = _PIXEL_FORMATS[samples.itemsize, samples.shape[2]]
    frame = reformatter.reformat(
        av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(samples), pixel_format),
        format=encoder.pix_fmt,
        dst_colorspace=encoder.colorspace,
        dst_color_range=LIMITED_RANGE,
        interpolation=_ACCURATE_INTERPOLATION,
    )
    frame.color_primaries = encoder.color_primaries
    frame.color_trc = encoder.color_trc
    return frame


def deinterlace_frames(frames: Iterable[Any], decoder: Any) -> Iterator[Any]:
    """Yield one progressive frame per input frame. An interlaced one is sampled at its first field's time."""
    stream_parity = None
    if decoder.name not in _CODECS_WITH_FRAME_FLAGS:
        stream_parity = _PARITY_BY_FIELD_ORDER.get(decoder.field_order)
    for parity, group in groupby(frames, lambda frame: "auto" if frame.interlaced_frame else stream_parity):
        yield from _apply_bwdif(group, parity)


def _scale_code_values(samples: NDArray[Any], color_gain: float, alpha_gain: float) -> NDArray[Any]:
    """Return the uint16 `samples` (H, W, 3 or 4) times the gains, rounded and clamped."""
    gains = (color_gain, color_gain, color_gain, alpha_gain)[: samples.shape[2]]

    def scale_strip(rows: slice) -> NDArray[Any]:
        return map_pixels(_scale_kernel, len(gains), samples[rows], gains, dtype=np.uint16)

    return assemble_strips(get_image_size(samples), lambda band: map(scale_strip, band))


def _scale_kernel(ops: JitOps, pixel: Value, gains: tuple[Value, ...]) -> Value:
    return ops.minimum(pixel * ops.join(*gains) + 0.5, 65535.0)


def _guess_matrix(frame: Any) -> str:
    """Return the Y'CbCr matrix that players assume for an untagged frame."""
    if frame.color_primaries == BT2020 or frame.color_trc in HDR_TRANSFERS:
        return "BT2020"
    return "ITU709" if frame.height > _MAX_STANDARD_DEFINITION_HEIGHT else "ITU601"


def _apply_bwdif(frames: Iterator[Any], parity: str | None) -> Iterator[Any]:
    if parity is None:  # progressive frames
        yield from frames
        return
    first = next(frames)
    graph = Graph()
    source = graph.add(
        "buffer",
        f"video_size={first.width}x{first.height}:pix_fmt={first.format.name}:time_base=1/1"
        f":colorspace={int(first.colorspace)}:range={int(first.color_range)}",
    )
    graph.link_nodes(
        source, graph.add("bwdif", f"mode=send_frame:parity={parity}"), graph.add("buffersink")
    ).configure()
    pending_timestamps = []
    for frame in chain([first], frames, [None]):
        if frame is not None:
            pending_timestamps.append(frame.pts)
        graph.push(frame)
        # The filter buffers one frame, and its output timestamps count fields.
        while len(pending_timestamps) > (frame is not None):
            progressive = graph.pull()
            progressive.pts = pending_timestamps.pop(0)
            yield progressive


def _apply_display_matrix(samples: NDArray[Any], display_matrix: Any) -> NDArray[Any]:
    """The matrix maps (x, y) to (a x + c y, b x + d y). Its rotation angle alone would miss a reflection."""
    if display_matrix is None:
        return samples
    a, b, _, c, d = np.frombuffer(bytes(display_matrix), np.int32)[:5].tolist()
    x_scale, y_scale = a, d
    if abs(b) > abs(a):
        samples = samples.swapaxes(0, 1)
        x_scale, y_scale = c, b
    return samples[:: -1 if y_scale < 0 else 1, :: -1 if x_scale < 0 else 1]
