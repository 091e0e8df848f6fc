"""The GLSL back end of the frame formula, with which the editor plays a morph without the compositor.

Arithmetic only builds an `Expression`. A generated shader evaluates it when something must sample it.
"""

import zlib
from collections.abc import Callable
from functools import cache
from itertools import accumulate, pairwise
from math import ceil
from typing import Any, NamedTuple

import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ...core.sampling import Array
from ...frame.operations import Operations, Value, get_half_length

Size = tuple[int, int]  # width and height in pixels

GLSL_TYPES = {1: "float", 2: "vec2", 3: "vec3", 4: "vec4"}
SWIZZLE = "xyzw"
VERTEX_SOURCE = "void main() { uv = corner; gl_Position = vec4(2.0 * corner - 1.0, 0.0, 1.0); }"
# By channel count. Not every GPU can render to three channels.
TEXTURE_FORMATS = {1: "R32F", 2: "RG32F", 3: "RGBA32F", 4: "RGBA32F"}
# `kernel` holds the step between two taps in pixels (xy), and sigma (z) and the radius (w) in taps.
BLUR_SOURCE = """
vec4 blur_1d(sampler2D source, vec2 point, vec4 kernel) {
  ivec2 size = textureSize(source, 0);
  ivec2 center = ivec2(point * vec2(size));
  vec4 total = texelFetch(source, center, 0);
  float total_weight = 1.0;
  for (float tap = 1.0; tap <= kernel.w; tap += 1.0) {
    float weight = exp(-0.5 * tap * tap / (kernel.z * kernel.z));
    ivec2 offset = ivec2(tap * kernel.xy);
    vec4 before = texelFetch(source, max(center - offset, ivec2(0)), 0);
    total += weight * (before + texelFetch(source, min(center + offset, size - 1), 0));
    total_weight += 2.0 * weight;
  }
  return total / total_weight;
}
"""


def _make_binary_operator(template: str) -> Callable[["Expression", Value], "Expression"]:
    return lambda expression, other: expression.ops.apply(template, expression, other)


class Expression:
    """A GLSL `template` whose numbered fields are the `operands`. Without a `size` it is a single value.

    The field `{source}` is a sampler of `source_texture`. `constant` holds a value that is passed as data, so
    that changing it compiles no new shader. Once it has been evaluated or uploaded, it has a `texture`.
    `channels` are those of `GlslOps.upload_channels`.
    """

    __array_ufunc__ = None  # makes NumPy defer to the reflected operators below

    def __init__(
        self,
        ops: "GlslOps",
        template: str,
        operands: tuple["Expression", ...],
        channel_count: int,
        size: Size | None = None,
    ) -> None:
        self.ops = ops
        self.template = template
        self.operands = operands
        self.channel_count = channel_count
        self.size: Size | None = size or next((operand.size for operand in operands if operand.size), None)
        self.source_texture: Any = None
        self.texture: Any = None
        self.constant: tuple[float, ...] = ()
        self.channels: list[Expression] = []

    __add__ = __radd__ = _make_binary_operator("{0} + {1}")
    __mul__ = __rmul__ = _make_binary_operator("{0} * {1}")
    __sub__ = _make_binary_operator("{0} - {1}")
    __rsub__ = _make_binary_operator("{1} - {0}")
    __truediv__ = _make_binary_operator("{0} / {1}")
    __rtruediv__ = _make_binary_operator("{1} / {0}")

    def __neg__(self) -> "Expression":
        return self * -1.0

    def __abs__(self) -> "Expression":
        return self.ops.apply("abs({0})", self)


class _Program(NamedTuple):
    """A fragment shader's body, and the textures and vec4 constants that it reads."""

    body: str
    textures: list[Any]
    constants: list[tuple[float, ...]]


class GlslOps(Operations[Expression]):
    """Accepts arrays (H, W, C) and numbers wherever it accepts an `Expression`.

    It caches each uploaded or evaluated texture until the second `advance_cache` after its last use.
    """

    def __init__(self) -> None:
        self._cache: dict[object, Any] = {}
        self._previous_cache: dict[object, Any] = {}

    def advance_cache(self) -> None:
        self._previous_cache = self._cache
        self._cache = {}

    def to_expression(self, value: Value) -> Expression:
        if isinstance(value, Expression):
            return value
        if isinstance(value, int | float):
            return Expression(self, repr(float(value)), (), 1)
        array = np.ascontiguousarray(np.atleast_3d(value))
        height, width, channel_count = array.shape
        expression = Expression(
            self, "", (), channel_count, None if height == width == 1 else (width, height)
        )
        if expression.size:
            key = array.shape, zlib.crc32(array.data)
            expression.texture = self.get_cached(key, lambda: upload_texture(array))
        else:
            expression.constant = (*array.ravel().tolist(), 0.0, 0.0, 0.0)[:4]
        return expression

    def upload_channels(self, array: Array) -> Expression:
        """Return `array` (H, W, C) with a texture for each channel, which `split` then returns."""
        channels = [self.to_expression(channel) for channel in np.moveaxis(array, -1, 0)]
        expression = self.join(*channels)
        expression.channels = channels
        return expression

    def apply(self, template: str, *values: Value) -> Expression:
        """Return a component-wise GLSL `template` of `values`, each broadcast to the most channels."""
        operands = tuple(map(self.to_expression, values))
        channel_count = max(operand.channel_count for operand in operands)
        arguments = (f"{GLSL_TYPES[channel_count]}({{{index}}})" for index in range(len(operands)))
        return Expression(self, template.format(*arguments), operands, channel_count)

    def split(self, image: Value, *channel_counts: int) -> list[Expression]:
        operand = self.to_expression(image)
        if operand.channel_count == 1:
            return [operand]
        if len(operand.channels) == len(channel_counts):
            return operand.channels
        spans = pairwise(accumulate(channel_counts, initial=0))
        return [
            Expression(self, "{0}." + SWIZZLE[start:end], (operand,), end - start) for start, end in spans
        ]

    def join(self, *parts: Value) -> Expression:
        operands = tuple(map(self.to_expression, parts))
        channel_count = sum(operand.channel_count for operand in operands)
        arguments = ", ".join(f"{{{index}}}" for index in range(len(operands)))
        return Expression(self, f"{GLSL_TYPES[channel_count]}({arguments})", operands, channel_count)

    def minimum(self, x: Value, y: Value) -> Expression:
        return self.apply("min({0}, {1})", x, y)

    def maximum(self, x: Value, y: Value) -> Expression:
        return self.apply("max({0}, {1})", x, y)

    def floor(self, x: Value) -> Expression:
        return self.apply("floor({0})", x)

    def signed_sqrt(self, x: Value) -> Expression:
        return self.apply("sign({0}) * sqrt(abs({0}))", x)

    def power(self, x: Value, exponent: Value) -> Expression:
        return self.apply("pow({0}, {1})", x, exponent)

    def greater(self, x: Value, y: Value) -> Expression:
        return self.apply("1.0 - step({0}, {1})", x, y)

    def get_width(self, image: Value) -> int:
        return (self.to_expression(image).size or (1, 1))[0]

    def get_pixel_grid(self, image: Value, max_size: int | None = None) -> Expression:
        width, height = self.to_expression(image).size or (1, 1)
        return self.create_grid((min(width, max_size or width), min(height, max_size or height)))

    def create_grid(self, size: Size) -> Expression:
        """Return the pixel centers of an image of `size`, from 0 to 1."""
        return Expression(self, "uv", (), 2, size)

    def sample(self, image: Value, points: Value) -> Expression:
        source, grid = self.to_expression(image), self.to_expression(points)
        if grid.template == "uv" and grid.size == source.size:
            self.evaluate_expression(source)
            return source
        return self._read_texture("textureLod({source}, {0}, 0.0)", source, grid)

    def upsample(self, image: Value, reference: Value) -> Expression:
        return self.sample(image, self.get_pixel_grid(reference))

    def halve_image(self, image: Value) -> Expression:
        width, height = map(get_half_length, self.to_expression(image).size or (1, 1))
        return self.sample(image, self.create_grid((width, height)))

    def blur(self, image: Value, sigma: Any) -> Expression:
        return self.blur_pixels(image, np.asarray(sigma).item() * self.get_width(image))

    def blur_pixels(self, image: Value, sigma: float) -> Expression:
        result = self.to_expression(image)
        for step in ((1, 0), (0, 1)):
            kernel = np.array([[[*step, sigma, ceil(3 * sigma)]]])
            result = self._read_texture(
                "blur_1d({source}, {0}, {1})", result, self.get_pixel_grid(result), kernel
            )
        self.evaluate_expression(result)
        return result

    def evaluate_expression(self, expression: Expression, texture_format: str = "") -> Any:
        """Render `expression` into its texture, and return that. A single value has none."""
        if expression.texture is None and (size := expression.size):
            program = _generate_program(expression)
            texture_format = texture_format or TEXTURE_FORMATS[expression.channel_count]
            key = (program.body, *map(id, program.textures), *program.constants, size)
            # The entry also keeps the input textures alive, so that no other object can take their `id`.
            expression.texture, _ = self.get_cached(
                key, lambda: (_run_program(program, size, texture_format), program.textures)
            )
            expression.operands = ()
            expression.source_texture = None
        return expression.texture

    def _read_texture(self, template: str, image: Value, *arguments: Value) -> Expression:
        source = self.to_expression(image)
        if not source.size:
            return source
        operands = tuple(map(self.to_expression, arguments))
        swizzled_template = f"{template}.{SWIZZLE[: source.channel_count]}"
        expression = Expression(self, swizzled_template, operands, source.channel_count)
        expression.source_texture = self.evaluate_expression(source)
        return expression

    def get_cached(self, key: object, create: Callable[[], Any]) -> Any:
        """Return the cached value of `key`, or else that of `create()`, which is then cached."""
        if key not in self._cache:
            self._cache[key] = self._previous_cache[key] if key in self._previous_cache else create()
        return self._cache[key]


def upload_texture(array: Array) -> Any:
    """Return a float32 texture of `array` (H, W, C)."""
    height, width, channel_count = array.shape
    if channel_count == 3:
        array = np.pad(array, ((0, 0), (0, 0), (0, 1)))
    buffer = gpu.types.Buffer("FLOAT", array.size, np.asarray(array, np.float32).ravel())
    texture = gpu.types.GPUTexture((width, height), format=TEXTURE_FORMATS[channel_count], data=buffer)
    return _enable_filtering(texture)


def _enable_filtering(texture: Any) -> Any:
    if hasattr(texture, "filter_mode"):  # before Blender 5.1, filtering is always on
        texture.filter_mode(True)
    return texture


def _generate_program(root: Expression) -> _Program:
    variable_names: dict[int, str] = {}
    textures: dict[int, Any] = {}
    constants: list[tuple[float, ...]] = []
    lines = []

    def get_sampler_name(texture: Any) -> str:
        textures.setdefault(id(texture), texture)
        return f"source{list(textures).index(id(texture))}"

    stack = [root]
    while stack:  # an explicit stack, since a long formula exceeds Python's recursion limit
        expression = stack[-1]
        if missing := [operand for operand in expression.operands if id(operand) not in variable_names]:
            stack += missing
            continue
        stack.pop()
        if id(expression) in variable_names:
            continue
        swizzle = SWIZZLE[: expression.channel_count]
        if expression.texture and expression.size == root.size:  # a fetch is cheaper than filtering
            sampler = get_sampler_name(expression.texture)
            code = f"texelFetch({sampler}, ivec2(uv * vec2(textureSize({sampler}, 0))), 0).{swizzle}"
        elif expression.texture:
            code = f"textureLod({get_sampler_name(expression.texture)}, uv, 0.0).{swizzle}"
        elif expression.constant:
            code = f"constants.values[{len(constants)}].{swizzle}"
            constants.append(expression.constant)
        else:
            source = expression.source_texture and get_sampler_name(expression.source_texture)
            arguments = (variable_names[id(operand)] for operand in expression.operands)
            code = expression.template.format(*arguments, source=source)
        name = variable_names[id(expression)] = f"v{len(variable_names)}"
        lines.append(f"{GLSL_TYPES[expression.channel_count]} {name} = {code};")
    lines.append(f"result = vec4({variable_names[id(root)]}{', 0.0' * (4 - root.channel_count)});")
    return _Program("\n".join(lines), list(textures.values()), constants)


def _run_program(program: _Program, size: Size, texture_format: str) -> Any:
    samplers = {f"source{index}": texture for index, texture in enumerate(program.textures)}
    shader, batch = _compile_shader(program.body, tuple(samplers), len(program.constants))
    target = _enable_filtering(gpu.types.GPUTexture(size, format=texture_format))
    with gpu.types.GPUFrameBuffer(color_slots=target).bind():
        gpu.state.blend_set("NONE")
        shader.bind()
        for name, texture in samplers.items():
            shader.uniform_sampler(name, texture)
        if program.constants:
            uniform_buffer = gpu.types.GPUUniformBuf(np.array(program.constants, np.float32).tobytes())
            shader.uniform_block("constants", uniform_buffer)
        batch.draw(shader)
    return target


@cache
def _compile_shader(body: str, sampler_names: tuple[str, ...], constant_count: int) -> tuple[Any, Any]:
    """Return the shader, and a batch of one triangle that covers the viewport."""
    varyings = gpu.types.GPUStageInterfaceInfo("varyings")
    varyings.smooth("VEC2", "uv")
    info = gpu.types.GPUShaderCreateInfo()
    info.vertex_in(0, "VEC2", "corner")
    info.vertex_out(varyings)
    info.fragment_out(0, "VEC4", "result")
    for slot, name in enumerate(sampler_names):
        info.sampler(slot, "FLOAT_2D", name)
    if constant_count:
        info.typedef_source(f"struct Constants {{ vec4 values[{constant_count}]; }};")
        info.uniform_buf(0, "Constants", "constants")
    info.vertex_source(VERTEX_SOURCE)
    info.fragment_source(f"{BLUR_SOURCE if 'blur_1d' in body else ''}void main() {{\n{body}\n}}")
    shader = gpu.shader.create_from_info(info)
    return shader, batch_for_shader(shader, "TRIS", {"corner": ((0, 0), (2, 0), (0, 2))})
