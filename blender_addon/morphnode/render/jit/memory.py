"""The IR that loads and stores the pixels of interleaved images, `LANES` at a time."""

from collections.abc import Sequence

from .ir import FLOAT_VECTOR, INT_VECTOR, LANES, IrBuilder, Scope
from .tracing import PixelFormat

# Each is 64 bits. The row stride is in elements.
DESCRIPTOR_FIELDS = ("address", "stride", "width", "height")
# Before a transpose, a vector holds the pixels of these two lanes.
_LANE_PAIRS = [(lane, lane + 4) for lane in range(4)]


class ImageAccess:
    """Emits the accesses to the images in the descriptor table. `pixel_formats` is indexed by image."""

    def __init__(self, builder: IrBuilder, pixel_formats: Sequence[PixelFormat]) -> None:
        self._builder = builder
        self._pixel_formats = pixel_formats
        # The results of sequences of several blocks, by their operands, so that each is emitted once.
        self._stretched_channels: dict[tuple[object, ...], list[str]] = {}
        self._adjacent_addresses: dict[tuple[object, ...], str] = {}

    def load_descriptor(self, image: int, field: str) -> str:
        index = len(DESCRIPTOR_FIELDS) * image + DESCRIPTOR_FIELDS.index(field)
        address = self._builder.emit_instruction(f"getelementptr i64, ptr %table, i32 {index}", Scope.CALL)
        return self._builder.emit_instruction(
            f"load {'ptr' if field == 'address' else 'i32'}, ptr {address}", Scope.CALL
        )

    def gather_channel(self, image: int, channel: int, offsets: str, weights: Sequence[str]) -> str:
        """Load `channel` at each lane's element offset. Four `weights` make it a bilinear sample."""
        emit = self._builder.emit_instruction
        taps = []
        for base in self._emit_base_addresses(image, channel, is_bilinear=bool(weights)):
            addresses = emit(f"getelementptr float, ptr {base}, {INT_VECTOR} {offsets}")
            call = f"@llvm.masked.gather.v{LANES}f32.v{LANES}p0(<{LANES} x ptr> {addresses}, i32 4"
            taps.append(
                emit(f"call {FLOAT_VECTOR} {call}, <{LANES} x i1> splat (i1 true), {FLOAT_VECTOR} poison)")
            )
        return self._builder.emit_weighted_sum(taps, weights)

    def load_by_pixel(self, image: int, channel: int, offsets_address: str, weights: Sequence[str]) -> str:
        """Like `gather_channel`, but faster: load up to four channels at a time, interpolate, and transpose.

        The offsets are in memory, at `offsets_address`.
        """
        builder = self._builder
        first_channel, channel_count = self._get_channel_group(image, channel)
        bases = self._emit_base_addresses(image, first_channel, is_bilinear=bool(weights))
        pixel_pairs = []
        for lanes in _LANE_PAIRS:
            addresses = ([self._emit_lane_address(base, offsets_address, i) for i in lanes] for base in bases)
            taps = [self._load_pixel_pair(pair, channel_count) for pair in addresses]
            broadcast = [lanes[0]] * 4 + [lanes[1]] * 4
            pair_weights = [builder.emit_shuffle(weight, weight, broadcast) for weight in weights]
            pixel_pairs.append(builder.emit_weighted_sum(taps, pair_weights))
        return builder.emit_transposed_row(pixel_pairs, channel % 4)

    def load_adjacent(self, image: int, channel: int, column: str, shift: str, row_offset: str) -> str:
        """Load `channel` of the pixels from the i32 `column` plus `shift` on, clamped to the row.

        `shift` and `row_offset` are equal in all lanes.
        """
        builder, emit = self._builder, self._builder.emit_instruction
        key = image, column, shift, row_offset
        if key not in self._adjacent_addresses:
            self._adjacent_addresses[key] = self._emit_adjacent_address(*key)
        address = self._adjacent_addresses[key]
        channel_count = self._pixel_formats[image].channel_count
        if channel_count % 4:
            vector_type = f"<{LANES * channel_count} x float>"
            pixels = emit(f"load {vector_type}, ptr {address}, align 4")
            mask = range(channel, LANES * channel_count, channel_count)
            return builder.emit_shuffle(pixels, pixels, mask, vector_type)
        addresses = [
            emit(f"getelementptr float, ptr {address}, i32 {lane * channel_count + channel // 4 * 4}")
            for lane in range(LANES)
        ]
        pixel_pairs = [self._load_pixel_pair([addresses[lane] for lane in lanes], 4) for lanes in _LANE_PAIRS]
        return builder.emit_transposed_row(pixel_pairs, channel % 4)

    def load_stretched(self, image: int, channel: int, x: str, *row_operands: str) -> str:
        """Return a bilinear sample for lanes that lie along one row of `image`, in order of their `x`.

        They share a few source columns, so each column is loaded once and weighted by a tent function.
        `row_operands` are equal in all lanes: the row's offset, the two rows' weights and the column count.
        """
        key = image, channel // 4, x, *row_operands
        if key not in self._stretched_channels:
            self._stretched_channels[key] = self._sum_columns(image, channel // 4 * 4, x, *row_operands)
        return self._stretched_channels[key][channel % 4]

    def store_pixels(self, image: int, values: Sequence[str], column: str) -> None:
        """Store one of `values` in each channel of `image`, from the i32 `column` of the current row."""
        builder, emit = self._builder, self._builder.emit_instruction
        channel_count, integer_bits = self._pixel_formats[image]
        if len(values) != channel_count:
            raise ValueError(f"The result has {len(values)} channels, but its output has {channel_count}.")
        element = f"i{integer_bits}" if integer_bits else "float"
        pixel_type = f"[{channel_count} x {element}]"
        offset = emit(f"mul i32 %y, {self.load_descriptor(image, 'stride')}", Scope.ROW)
        offset = emit(f"zext i32 {offset} to i64", Scope.ROW)
        base = self.load_descriptor(image, "address")
        row = emit(f"getelementptr {element}, ptr {base}, i64 {offset}", Scope.ROW)
        target = emit(f"getelementptr {pixel_type}, ptr {row}, i32 {column}")
        # A vector that extends past the row is stored on the stack, and its valid pixels are copied.
        buffer = emit(f"alloca [{LANES} x {pixel_type}]", Scope.CALL)
        pixel_count = emit(f"sub i32 %width, {column}")
        is_partial = emit(f"icmp slt i32 {pixel_count}, {LANES}")
        address = emit(f"select i1 {is_partial}, ptr {buffer}, ptr {target}")
        if integer_bits:
            self._store_integers(address, values, integer_bits)
        else:
            self._store_floats(address, values)
        name = builder.create_name()
        builder.append_lines(
            _COPY_TEMPLATE.format(
                name=name,
                condition=is_partial,
                source=buffer,
                target=target,
                element=element,
                pixel_count=pixel_count,
                channel_count=channel_count,
            )
        )

    def _sum_columns(
        self, image: int, first_channel: int, x: str, offset: str, upper: str, lower: str, column_count: str
    ) -> list[str]:
        """Return one channel group of `load_stretched`. `upper` and `lower` are the two rows' weights."""
        builder, emit = self._builder, self._builder.emit_instruction
        bases = self._emit_base_addresses(image, first_channel, is_bilinear=True)[::2]
        rows = [self._emit_row_address(base, offset) for base in bases]
        column_count = self._emit_row_integer(column_count)
        _, channel_count = self._get_channel_group(image, first_channel)
        last_start = emit(f"sub i32 {self.load_descriptor(image, 'width')}, {column_count}", Scope.ROW)
        start = emit(f"fptosi float {emit(f'extractelement {FLOAT_VECTOR} {x}, i32 0')} to i32")
        start = emit(f"call i32 @llvm.smin.i32(i32 {start}, i32 {last_start})")
        end = emit(f"add i32 {start}, {column_count}")
        start_x = builder.emit_splat("float", emit(f"sitofp i32 {start} to float"))
        first_distance = emit(f"fsub {FLOAT_VECTOR} {x}, {start_x}")

        name = builder.create_name()
        builder.append_lines(f"br label %{name}_start\n{name}_start:\nbr label %{name}\n{name}:")

        def emit_phi(variable: str, value_type: str, initial: str) -> str:
            return emit(f"phi {value_type} [{initial}, %{name}_start], [%{name}_{variable}, %{name}]")

        column = emit_phi("column", "i32", start)
        distance = emit_phi("distance", FLOAT_VECTOR, first_distance)
        sums = [emit_phi(f"sum{index}", FLOAT_VECTOR, "zeroinitializer") for index in range(channel_count)]
        pixel_type = f"[{self._pixel_formats[image].channel_count} x float]"
        addresses = (emit(f"getelementptr {pixel_type}, ptr {row}, i32 {column}") for row in rows)
        doubled_taps = [self._load_pixel_pair([address] * 2, channel_count) for address in addresses]
        pixel = builder.emit_weighted_sum(doubled_taps, (upper, lower))
        tent = emit(f"fsub {FLOAT_VECTOR} splat (float 1.0), {builder.call_intrinsic('fabs', distance)}")
        is_positive = emit(f"fcmp ogt {FLOAT_VECTOR} {tent}, zeroinitializer")
        weight = emit(
            f"select <{LANES} x i1> {is_positive}, {FLOAT_VECTOR} {tent}, {FLOAT_VECTOR} zeroinitializer"
        )
        for index, total in enumerate(sums):
            value = builder.emit_shuffle(pixel, pixel, [index] * 4 + [index + 4] * 4)
            arguments = ", ".join(f"{FLOAT_VECTOR} {operand}" for operand in (value, weight, total))
            builder.append_lines(
                f"%{name}_sum{index} = call {FLOAT_VECTOR} @llvm.fmuladd.v{LANES}f32({arguments})"
            )
        builder.append_lines(
            f"%{name}_distance = fsub {FLOAT_VECTOR} {distance}, splat (float 1.0)",
            f"%{name}_column = add nsw i32 {column}, 1",
            f"%{name}_more = icmp slt i32 %{name}_column, {end}",
            f"br i1 %{name}_more, label %{name}, label %{name}_done\n{name}_done:",
        )
        return [f"%{name}_sum{index}" for index in range(channel_count)]

    def _emit_adjacent_address(self, image: int, column: str, shift: str, row_offset: str) -> str:
        """Return the address of `LANES` pixels. If any is outside the row, they are copied to the stack."""
        emit = self._builder.emit_instruction
        pixel_type = f"[{self._pixel_formats[image].channel_count} x float]"
        row = self._emit_row_address(self.load_descriptor(image, "address"), row_offset)
        shift = self._emit_row_integer(shift)
        start = emit(f"add i32 {column}, {shift}")
        last_column = emit(f"sub i32 {self.load_descriptor(image, 'width')}, 1", Scope.CALL)
        start_count = emit(f"sub i32 {last_column}, {LANES - 2}", Scope.CALL)
        start_count = emit(f"call i32 @llvm.smax.i32(i32 {start_count}, i32 0)", Scope.CALL)
        name = self._builder.create_name()
        self._builder.lines[Scope.CALL].append(f"%{name}_buffer = alloca [{LANES} x {pixel_type}]")
        self._builder.append_lines(
            _CLAMPED_COPY_TEMPLATE.format(
                name=name,
                row=row,
                start=start,
                start_count=start_count,
                last_column=last_column,
                pixel_type=pixel_type,
                lanes=LANES,
            )
        )
        return f"%{name}_address"

    def _emit_row_address(self, base: str, row_offset: str) -> str:
        emit = self._builder.emit_instruction
        offset = emit(f"extractelement {INT_VECTOR} {row_offset}, i32 0", Scope.ROW)
        offset = emit(f"zext i32 {offset} to i64", Scope.ROW)
        return emit(f"getelementptr float, ptr {base}, i64 {offset}", Scope.ROW)

    def _emit_row_integer(self, uniform: str) -> str:
        """Convert a float vector that is equal in all lanes to an i32."""
        first = self._builder.emit_instruction(f"extractelement {FLOAT_VECTOR} {uniform}, i32 0", Scope.ROW)
        return self._builder.emit_instruction(f"fptosi float {first} to i32", Scope.ROW)

    def _get_channel_group(self, image: int, channel: int) -> tuple[int, int]:
        """Return the first and the number of the channels, at most four, that are loaded with `channel`."""
        first_channel = channel // 4 * 4
        return first_channel, min(4, self._pixel_formats[image].channel_count - first_channel)

    def _load_pixel_pair(self, addresses: Sequence[str], channel_count: int) -> str:
        """Load up to four channels from each of two `addresses` into the halves of one vector."""
        pixel_type = f"<{channel_count} x float>"
        low, high = (
            self._builder.emit_instruction(f"load {pixel_type}, ptr {address}, align 4")
            for address in addresses
        )
        mask = [half * channel_count + index % channel_count for half in (0, 1) for index in range(4)]
        return self._builder.emit_shuffle(low, high, mask, pixel_type)

    def prefetch_pixel(self, image: int, offsets_address: str, lane: int, row_count: int) -> None:
        """Prefetch the pixel `row_count` rows below the one at the offset of `lane`."""
        emit = self._builder.emit_instruction
        step = emit(f"mul i32 {self.load_descriptor(image, 'stride')}, {row_count}", Scope.CALL)
        base = emit(
            f"getelementptr float, ptr {self.load_descriptor(image, 'address')}, i32 {step}", Scope.CALL
        )
        address = self._emit_lane_address(base, offsets_address, lane)
        self._builder.append_lines(f"call void @llvm.prefetch.p0(ptr {address}, i32 0, i32 3, i32 1)")

    def _emit_base_addresses(self, image: int, channel: int, is_bilinear: bool) -> list[str]:
        """Return the address of `channel` in the first pixel, or in each pixel of the first 2 x 2 block."""
        emit = self._builder.emit_instruction

        def advance_address(address: str, step: int | str, axis: str | None = None) -> str:
            if axis:  # the step is 0 along an axis that has only one pixel
                has_neighbor = emit(f"icmp sgt i32 {self.load_descriptor(image, axis)}, 1", Scope.CALL)
                step = emit(f"select i1 {has_neighbor}, i32 {step}, i32 0", Scope.CALL)
            return emit(f"getelementptr float, ptr {address}, i32 {step}", Scope.CALL)

        first = advance_address(self.load_descriptor(image, "address"), channel)
        if not is_bilinear:
            return [first]
        top_row = [first, advance_address(first, self._pixel_formats[image].channel_count, "width")]
        stride = self.load_descriptor(image, "stride")
        return [*top_row, *(advance_address(address, stride, "height") for address in top_row)]

    def _emit_lane_address(self, base: str, offsets_address: str, lane: int) -> str:
        emit = self._builder.emit_instruction
        offset = emit(f"load i32, ptr {emit(f'getelementptr i32, ptr {offsets_address}, i32 {lane}')}")
        return emit(f"getelementptr float, ptr {base}, i64 {emit(f'zext i32 {offset} to i64')}")

    def _store_floats(self, address: str, values: Sequence[str]) -> None:
        """Interleave the channel vectors `values`, four at a time, and store `LANES` pixels."""
        builder = self._builder
        if len(values) == 1:
            builder.append_lines(f"store {FLOAT_VECTOR} {values[0]}, ptr {address}, align 4")
            return
        for first_channel in range(0, len(values), 4):
            channels = [*values[first_channel : first_channel + 4]]
            for lane in range(LANES):
                pixel_pair = builder.emit_transposed_row((channels * 4)[:4], lane % 4)
                start = lane // 4 * 4
                pixel = builder.emit_shuffle(pixel_pair, pixel_pair, range(start, start + len(channels)))
                target = builder.emit_instruction(
                    f"getelementptr float, ptr {address}, i32 {lane * len(values) + first_channel}"
                )
                builder.append_lines(f"store <{len(channels)} x float> {pixel}, ptr {target}, align 4")

    def _store_integers(self, address: str, values: Sequence[str], bit_count: int) -> None:
        """Truncate up to four channel vectors, which must fit `bit_count` unsigned bits, and store them."""
        builder, emit = self._builder, self._builder.emit_instruction
        # Channels are packed into the 32 bits of a lane, of one vector for bytes and else of two.
        channels_per_word = 32 // bit_count
        words = ["zeroinitializer"] * 2
        for channel, value in enumerate(values):
            index, position = divmod(channel, channels_per_word)
            integers = emit(f"fptosi {FLOAT_VECTOR} {value} to {INT_VECTOR}")
            shifted = emit(f"shl {INT_VECTOR} {integers}, splat (i32 {bit_count * position})")
            words[index] = emit(f"or {INT_VECTOR} {words[index]}, {shifted}")
        vector_type = f"<{LANES * channels_per_word} x i{bit_count}>"
        first, second = (emit(f"bitcast {INT_VECTOR} {word} to {vector_type}") for word in words)
        mask = [
            (channel // channels_per_word * LANES + lane) * channels_per_word + channel % channels_per_word
            for lane in range(LANES)
            for channel in range(len(values))
        ]
        pixels = builder.emit_shuffle(first, second, mask, vector_type)
        builder.append_lines(f"store <{len(mask)} x i{bit_count}> {pixels}, ptr {address}, align 1")


_CLAMPED_COPY_TEMPLATE = """
  %{name}_direct = getelementptr {pixel_type}, ptr {row}, i32 {start}
  %{name}_is_inside = icmp ult i32 {start}, {start_count}
  %{name}_address = select i1 %{name}_is_inside, ptr %{name}_direct, ptr %{name}_buffer
  br i1 %{name}_is_inside, label %{name}_done, label %{name}_start,
    !prof !{{!"branch_weights", i32 999, i32 1}}
{name}_start:
  br label %{name}
{name}:
  %{name}_lane = phi i32 [0, %{name}_start], [%{name}_next, %{name}]
  %{name}_column = add i32 {start}, %{name}_lane
  %{name}_low = call i32 @llvm.smax.i32(i32 %{name}_column, i32 0)
  %{name}_clamped = call i32 @llvm.smin.i32(i32 %{name}_low, i32 {last_column})
  %{name}_source = getelementptr {pixel_type}, ptr {row}, i32 %{name}_clamped
  %{name}_target = getelementptr {pixel_type}, ptr %{name}_buffer, i32 %{name}_lane
  %{name}_pixel = load {pixel_type}, ptr %{name}_source
  store {pixel_type} %{name}_pixel, ptr %{name}_target
  %{name}_next = add i32 %{name}_lane, 1
  %{name}_more = icmp slt i32 %{name}_next, {lanes}
  br i1 %{name}_more, label %{name}, label %{name}_done
{name}_done:"""
_COPY_TEMPLATE = """
  br i1 {condition}, label %{name}_start, label %{name}_done, !prof !{{!"branch_weights", i32 1, i32 999}}
{name}_start:
  %{name}_count = mul i32 {pixel_count}, {channel_count}
  br label %{name}
{name}:
  %{name}_index = phi i32 [0, %{name}_start], [%{name}_next, %{name}]
  %{name}_source = getelementptr {element}, ptr {source}, i32 %{name}_index
  %{name}_target = getelementptr {element}, ptr {target}, i32 %{name}_index
  %{name}_value = load {element}, ptr %{name}_source
  store {element} %{name}_value, ptr %{name}_target
  %{name}_next = add i32 %{name}_index, 1
  %{name}_more = icmp slt i32 %{name}_next, %{name}_count
  br i1 %{name}_more, label %{name}, label %{name}_done
{name}_done:"""
