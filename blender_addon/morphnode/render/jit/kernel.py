"""Calls a function on arrays through the JIT, with one cached kernel for each argument signature."""

import ctypes
import struct
import threading
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .codegen import generate_code
from .compiler import compile_ir
from .tracing import Extent, JitOps, PixelFormat, Stage, Symbol

Image = NDArray[Any]


class _ImageSignature(NamedTuple):
    pixel_format: PixelFormat
    is_constant: bool


class _TupleSignature(NamedTuple):
    tuple_type: Any
    items: tuple[Any, ...]


_STAGE_PROTOTYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int32, ctypes.c_int32)
# By a function and the signature of its bound arguments, then by that of the other arguments and outputs.
_kernel_cache: dict[Any, dict[Any, "_Kernel"]] = {}
_compile_lock = threading.Lock()


def run_kernel(function: Callable[..., Any], *arguments: Any, out: Image | tuple[Image, ...] = ()) -> Any:
    """Return `function(ops, *arguments)`, with an (H, W, C) float32 array for each symbol in the result.

    (H, W, C) arrays and floats are run-time arguments, also inside tuples and named tuples. Any other
    argument is a compile-time constant, and each new value of it compiles another kernel. With `out`, the
    results are written to those float32, uint8 or uint16 arrays, whose size sets the extent of the loop.
    """
    return BoundKernel(function)(*arguments, out=out)


class BoundKernel:
    """`run_kernel` with a fixed function and first `arguments`, which are flattened once for all calls."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function = function
        self._images: list[Image] = []
        self._scalars: list[float] = []
        self._signature = _flatten_argument(arguments, self._images, self._scalars)
        self._image_table = b"".join(map(_pack_image_descriptor, self._images))
        self._kernels = _kernel_cache.setdefault((function, self._signature), {})

    def __call__(self, *arguments: Any, out: Image | tuple[Image, ...] = ()) -> Any:
        images, scalars = [*self._images], [*self._scalars]
        signature = _flatten_argument(arguments, images, scalars)
        outputs = out if isinstance(out, tuple) else (out,)
        output_formats = tuple([_get_output_format(output, outputs[0]) for output in outputs])
        key = signature, output_formats
        if key not in self._kernels:
            with _compile_lock:
                if key not in self._kernels:
                    signature = _TupleSignature(tuple, self._signature.items + signature.items)
                    self._kernels[key] = _Kernel(self._function, signature, output_formats)
        return self._kernels[key].run_stages(
            [*images, *outputs], scalars, self._image_table, len(self._images)
        )


class _Kernel:
    """The compiled stages of one function. Images are indexed as inputs, then `out`, then temporaries."""

    def __init__(
        self,
        function: Callable[..., Any],
        signature: _TupleSignature,
        output_formats: tuple[PixelFormat, ...],
    ) -> None:
        ops = JitOps()
        arguments = _create_symbols(signature, ops, count())
        output_images = [ops.add_image(pixel_format) for pixel_format in output_formats]
        result = function(ops, *arguments)
        # The results get one stage for each distinct extent.
        result_stages: dict[Extent | None, dict[int, tuple[int, ...]]] = {}

        def assign_buffer(symbol: Any) -> int | None:
            if isinstance(symbol, Symbol) and symbol.image is None:
                symbol.image = ops.add_image(PixelFormat(len(symbol.nodes)))
                result_stages.setdefault(symbol.extent, {})[symbol.image] = symbol.nodes
            return None if symbol is None else symbol.image

        if output_images:
            stage_outputs = result_stages[Extent(output_images[0])] = {}
            symbols = result if isinstance(result, tuple) else (result,)
            for image, symbol in zip(output_images, symbols, strict=True):
                stage_outputs[image] = symbol.nodes
                symbol.image = image
        self._result_indices = _map_leaves(assign_buffer, result)
        self._pixel_formats = ops.pixel_formats
        stages = ops.stages + [
            Stage(extent, outputs, ops.skip_condition) for extent, outputs in result_stages.items()
        ]
        codes = [generate_code(ops.graph, ops.pixel_formats, stage) for stage in stages]
        self._scratch_bytes = max((code.scratch_bytes for code in codes), default=0)
        self._stages = [
            (stage, compile_ir(code.ir, _STAGE_PROTOTYPE)) for stage, code in zip(stages, codes, strict=True)
        ]

    def run_stages(
        self, arrays: list[Image], scalars: list[float], image_table: bytes, packed_count: int
    ) -> Any:
        """`arrays` are the inputs and outputs. `image_table` describes the first `packed_count` of them."""
        images = dict(enumerate(arrays))
        shapes = [_resolve_extent(stage.extent, images) for stage, _ in self._stages]
        for (stage, _), shape in zip(self._stages, shapes, strict=True):
            for index in stage.outputs.keys() - images.keys():
                images[index] = np.empty((*shape, self._pixel_formats[index].channel_count), np.float32)
        for index in range(packed_count, len(images)):
            image_table += _pack_image_descriptor(images[index])
        packed_scalars = struct.pack(f"{len(scalars)}f", *scalars)
        # It is not on the stack, where a large frame would need a call to Windows's stack probe.
        scratch = ctypes.create_string_buffer(self._scratch_bytes)
        for (_, run_stage), (height, width) in zip(self._stages, shapes, strict=True):
            run_stage(image_table, packed_scalars, scratch, width, height)
        return _map_leaves(images.get, self._result_indices)


def _get_output_format(output: Image, first_output: Image) -> PixelFormat:
    is_integer = output.dtype in (np.uint8, np.uint16)
    if (
        not (is_integer or output.dtype == np.float32)
        or not _has_contiguous_rows(output)
        or output.shape[:2] != first_output.shape[:2]
    ):
        raise ValueError(
            "out must have contiguous rows of float32, uint8 or uint16 pixels, with one size for all arrays,"
            f" but one has dtype {output.dtype}, shape {output.shape} and strides {output.strides}."
        )
    return PixelFormat(output.shape[2], 8 * output.itemsize if is_integer else None)


def _flatten_argument(value: Any, images: list[Image], scalars: list[float]) -> Any:
    """Append the run-time parts of `value` to `images` and `scalars`, and return its hashable signature."""
    if isinstance(value, tuple):
        return _TupleSignature(
            type(value), tuple([_flatten_argument(item, images, scalars) for item in value])
        )
    if isinstance(value, np.ndarray):
        is_addressable = value.dtype == np.float32 and _has_contiguous_rows(value)
        images.append(value if is_addressable else np.array(value, np.float32, order="C"))
        return _ImageSignature(PixelFormat(value.shape[2]), value.shape[:2] == (1, 1))
    if isinstance(value, float | np.floating):
        scalars.append(float(value))
        return float
    return value


def _create_symbols(signature: Any, ops: JitOps, scalar_indices: Iterator[int]) -> Any:
    """Rebuild an argument from its `signature`, with symbols for its run-time parts."""
    if isinstance(signature, _TupleSignature):
        items = [_create_symbols(item, ops, scalar_indices) for item in signature.items]
        return _make_tuple(signature.tuple_type, items)
    if isinstance(signature, _ImageSignature):
        return ops.add_image_argument(*signature)
    return ops.add_scalar_argument(next(scalar_indices)) if signature is float else signature


def _map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, tuple):
        return _make_tuple(type(value), [_map_leaves(function, item) for item in value])
    return function(value)


def _make_tuple(tuple_type: Any, items: list[Any]) -> Any:
    return tuple(items) if tuple_type is tuple else tuple_type(*items)


def _has_contiguous_rows(image: Image) -> bool:
    return image.strides[0] >= 0 and image[0].flags.c_contiguous and image.flags.aligned


def _resolve_extent(extent: Extent | None, images: dict[int, Image]) -> tuple[int, int]:
    """Return (height, width)."""
    if extent is None:
        return 1, 1
    height, width = images[extent.image].shape[:2]
    return min(height, extent.max_size or height), min(width, extent.max_size or width)


def _pack_image_descriptor(image: Image) -> bytes:
    """Return one entry of the image table, with the fields of `memory.DESCRIPTOR_FIELDS`."""
    height, width, _ = image.shape
    stride = image.strides[0] // image.itemsize
    if not image.size or height * stride >= 2**32:
        raise ValueError(f"An image of shape {image.shape} is empty, or too large for 32-bit offsets.")
    return struct.pack("4Q", image.ctypes.data, stride, width, height)
