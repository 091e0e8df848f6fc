"""Generates the LLVM IR of one `Stage`. Each iteration of its loops computes `LANES` pixels of a row.

A row is divided into chunks, and the loops of `schedule` run over one chunk in turn. They pass values on
through a scratch buffer, which has a record for each iteration and stays in the L1 cache.

The function takes a table of image descriptors, the scalar arguments, the scratch buffer, and the width and
height of the stage. Lanes past the end of a row repeat its last pixel, so there is no scalar remainder.
"""

import struct
from collections.abc import Callable, Sequence
from itertools import chain, pairwise, product
from typing import NamedTuple

from .graph import Graph
from .ir import FLOAT_VECTOR, INT_VECTOR, LANES, IrBuilder, Scope, format_int_vector
from .memory import ImageAccess
from .schedule import GATHER_OPCODES, assign_scopes, split_into_loops
from .tracing import PixelFormat, Stage

# In pixels. A stage that prefetches runs in vertical tiles of one narrow chunk, so that the prefetched rows
# are still in the L1 cache when they are read. Any other stage runs along whole rows.
_CHUNK_WIDTH = 256
_TILE_WIDTH = 24
# Source rows below a sample. At the usual scale of two to one, an output row needs two new ones.
_PREFETCH_DISTANCES = (4, 5)
_VECTOR_BYTES = 4 * LANES
_BINARY_INSTRUCTIONS = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_INTRINSICS = {
    "abs": "fabs",
    "floor": "floor",
    "sqrt": "sqrt",
    "copy_sign": "copysign",
    "multiply_add": "fmuladd",
}
_INTEGER_OPCODES = ("column_offset", "row_offset", "offset")
_FUNCTION_TEMPLATE = """
%record = type {{ [{slot_count} x {vector}] }}

define void @main(ptr noalias %table, ptr noalias %scalars, ptr noalias %scratch, i32 %width, i32 %height)
    nounwind {{
entry:
  %padded = getelementptr i8, ptr %scratch, i32 {vector_bytes}
  %records = call ptr @llvm.ptrmask.p0.i64(ptr %padded, i64 -{vector_bytes})
{0}
  br label %tiles
tiles:
  %tile_start = phi i32 [0, %entry], [%tile_end, %tile_done]
  %tile_limit = add i32 %tile_start, {tile_width}
  %tile_end = call i32 @llvm.smin.i32(i32 %tile_limit, i32 %width)
  br label %rows
rows:
  %y = phi i32 [0, %tiles], [%next_y, %row_done]
{1}
  br label %chunks
chunks:
  %chunk_start = phi i32 [%tile_start, %rows], [%chunk_end, %chunk_done]
  %chunk_limit = add i32 %chunk_start, {chunk_width}
  %chunk_end = call i32 @llvm.smin.i32(i32 %chunk_limit, i32 %tile_end)
{2}
  br label %chunk_done
chunk_done:
  %more_chunks = icmp slt i32 %chunk_end, %tile_end
  br i1 %more_chunks, label %chunks, label %row_done
row_done:
  %next_y = add i32 %y, 1
  %more_rows = icmp slt i32 %next_y, %height
  br i1 %more_rows, label %rows, label %tile_done
tile_done:
  %more_tiles = icmp slt i32 %tile_end, %width
  br i1 %more_tiles, label %tiles, label %done
done:
  ret void
}}
"""
_LOOP_HEADER = """
  br label %{name}_start
{name}_start:
  br label %{name}
{name}:
  %{name}_x = phi i32 [%chunk_start, %{name}_start], [%{name}_next_x, %{name}_latch]
  %{name}_record = phi ptr [%records, %{name}_start], [%{name}_next_record, %{name}_latch]"""
_LOOP_LATCH = """
  br label %{name}_latch
{name}_latch:
  %{name}_next_x = add nsw i32 %{name}_x, {lanes}
  %{name}_next_record = getelementptr %record, ptr %{name}_record, i32 1
  %{name}_more = icmp slt i32 %{name}_next_x, %chunk_end
  br i1 %{name}_more, label %{name}, label %{name}_done
{name}_done:"""


class StageCode(NamedTuple):
    """`ir` is a module that defines the function `main`, which needs a scratch buffer of `scratch_bytes`."""

    ir: str
    scratch_bytes: int


def generate_code(graph: Graph, pixel_formats: list[PixelFormat], stage: Stage) -> StageCode:
    """`pixel_formats` is indexed by image."""
    return _StageEmitter(graph, pixel_formats, stage).emit_function()


class _StageEmitter:
    def __init__(self, graph: Graph, pixel_formats: list[PixelFormat], stage: Stage) -> None:
        self._graph = graph
        self._pixel_formats = pixel_formats
        self._stage = stage
        self._builder = IrBuilder()
        self._images = ImageAccess(self._builder, pixel_formats)
        self._results = [node for nodes in stage.outputs.values() for node in nodes]
        self._conditions = [] if stage.skip_condition is None else [stage.skip_condition]
        self._scopes = assign_scopes(graph, graph.find_dependencies(self._results + self._conditions))
        self._hoisted_values: dict[int, str] = {}
        self._loop_values: dict[int, str] = {}
        self._loop_name = ""
        # By node, the position in a record. The first slot holds the flag of the skip condition.
        self._slots: dict[int, int] = {}
        # By the node that they follow: an image, the node of its offsets, a lane and a distance in rows.
        self._prefetches: dict[int, list[tuple[int, int, int, int]]] = {}

    def emit_function(self) -> StageCode:
        graph = self._graph
        for index, scope in self._scopes.items():
            if scope is not Scope.PIXEL:
                self._builder.scope = scope
                self._hoisted_values[index] = self._emit_node(index)
        self._builder.scope = Scope.PIXEL
        varying = [index for index in self._scopes if index not in self._hoisted_values]
        condition_loops = []
        if self._conditions:
            required = set(graph.find_dependencies(self._conditions))
            condition_loops = split_into_loops(graph, [index for index in varying if index in required])
            varying = [index for index in varying if index not in required]
        result_loops = split_into_loops(graph, varying)
        self._assign_slots(condition_loops + result_loops)
        self._plan_prefetches([*chain.from_iterable(result_loops)])
        self._emit_loops(condition_loops, False, self._store_skip_flag)
        # Stores follow all loads, so that an image can be modified in place.
        self._emit_loops(result_loops, bool(condition_loops), self._store_results)

        slot_count = len(self._slots) + 1
        chunk_width = _TILE_WIDTH if self._prefetches else _CHUNK_WIDTH
        ir = _FUNCTION_TEMPLATE.format(
            *map("\n".join, self._builder.lines),
            slot_count=slot_count,
            vector=FLOAT_VECTOR,
            vector_bytes=_VECTOR_BYTES,
            tile_width=_TILE_WIDTH if self._prefetches else "%width",
            chunk_width=chunk_width,
        )
        return StageCode(ir, (slot_count * chunk_width // LANES + 1) * _VECTOR_BYTES)

    def _emit_loops(
        self, loops: Sequence[Sequence[int]], is_skippable: bool, emit_last_stores: Callable[[], None]
    ) -> None:
        builder = self._builder
        for position, indices in enumerate(loops, 1):
            name = self._loop_name = builder.create_name()
            builder.append_lines(_LOOP_HEADER.format(name=name))
            if is_skippable:
                skip = builder.emit_instruction(f"load i1, ptr %{name}_record")
                builder.append_lines(f"br i1 {skip}, label %{name}_latch, label %{name}_body\n{name}_body:")
            for index in indices:
                self._emit_loop_node(index)
            if position == len(loops):
                emit_last_stores()
            builder.append_lines(_LOOP_LATCH.format(name=name, lanes=LANES))
            builder.reset_loop_registers()
            self._loop_values.clear()

    def _assign_slots(self, loops: Sequence[Sequence[int]]) -> None:
        """Give a slot to each node that a later loop reads."""
        later_inputs = set(self._results)
        for later_loop, loop in pairwise(reversed(loops)):
            later_inputs.update(*(self._graph.nodes[index].inputs for index in later_loop))
            for index in filter(later_inputs.__contains__, loop):
                self._slots[index] = len(self._slots) + 1

    def _plan_prefetches(self, indices: Sequence[int]) -> None:
        """Spread the prefetches evenly among the nodes `indices`, so that they overlap with the arithmetic.

        A hardware prefetcher cannot predict a warp's reads. An offset that has yet to be computed for the
        current row has its value from the previous row.
        """
        samples = {
            (node.immediate[0], node.inputs[0])
            for node in map(self._graph.nodes.__getitem__, indices)
            if node.opcode == "load_prefetched" and node.inputs[0] in self._slots
        }
        prefetches = [*product(sorted(samples), _PREFETCH_DISTANCES, range(LANES))]
        for position, ((image, offset), distance, lane) in enumerate(prefetches):
            index = indices[position * len(indices) // len(prefetches)]
            self._prefetches.setdefault(index, []).append((image, offset, lane, distance))

    def _emit_loop_node(self, index: int) -> None:
        value = self._loop_values[index] = self._emit_node(index)
        if index in self._slots:
            address = self._emit_slot_address(index)
            self._builder.append_lines(f"store {self._get_type(index)} {value}, ptr {address}")
        for image, offset, lane, distance in self._prefetches.get(index, ()):
            self._images.prefetch_pixel(image, self._emit_slot_address(offset), lane, distance)

    def _store_results(self) -> None:
        for image, nodes in self._stage.outputs.items():
            self._images.store_pixels(image, [*map(self._get_value, nodes)], f"%{self._loop_name}_x")

    def _store_skip_flag(self) -> None:
        """Later loops skip an iteration if the skip condition is positive in every lane."""
        emit = self._builder.emit_instruction
        mask = emit(f"fcmp ogt {FLOAT_VECTOR} {self._get_value(self._conditions[0])}, zeroinitializer")
        skip = emit(f"call i1 @llvm.vector.reduce.and.v{LANES}i1(<{LANES} x i1> {mask})")
        self._builder.append_lines(f"store i1 {skip}, ptr %{self._loop_name}_record")

    def _get_value(self, index: int) -> str:
        """Return the register of a node that has been emitted, in this loop or before it."""
        return (
            self._hoisted_values.get(index)
            or self._loop_values.get(index)
            or self._builder.emit_instruction(
                f"load {self._get_type(index)}, ptr {self._emit_slot_address(index)}"
            )
        )

    def _get_type(self, index: int) -> str:
        return INT_VECTOR if self._graph.nodes[index].opcode in _INTEGER_OPCODES else FLOAT_VECTOR

    def _emit_slot_address(self, index: int) -> str:
        return self._builder.emit_instruction(
            f"getelementptr {FLOAT_VECTOR}, ptr %{self._loop_name}_record, i32 {self._slots[index]}"
        )

    def _emit_node(self, index: int) -> str:
        builder, emit = self._builder, self._builder.emit_instruction
        opcode, inputs, immediate = self._graph.nodes[index]
        operands = [*map(self._get_value, inputs)]
        if opcode in _BINARY_INSTRUCTIONS:
            return emit(f"{_BINARY_INSTRUCTIONS[opcode]} {FLOAT_VECTOR} {operands[0]}, {operands[1]}")
        if opcode in _INTRINSICS:
            return builder.call_intrinsic(_INTRINSICS[opcode], *operands)
        if opcode in GATHER_OPCODES:
            image, channel = immediate
            if self._pixel_formats[image].channel_count == 1 or inputs[0] not in self._slots:
                return self._images.gather_channel(image, channel, operands[0], operands[1:])
            return self._images.load_by_pixel(
                image, channel, self._emit_slot_address(inputs[0]), operands[1:]
            )
        typed_operands = ", ".join(f"{FLOAT_VECTOR} {operand}" for operand in operands)
        match opcode:
            case "constant":
                return f"splat (float 0x{struct.pack('>d', immediate).hex()})"
            case "negative":
                return emit(f"fneg {typed_operands}")
            case "minimum" | "maximum" | "greater":
                predicate = "olt" if opcode == "minimum" else "ogt"
                mask = emit(f"fcmp {predicate} {FLOAT_VECTOR} {operands[0]}, {operands[1]}")
                if opcode == "greater":
                    return emit(f"uitofp <{LANES} x i1> {mask} to {FLOAT_VECTOR}")
                return emit(f"select <{LANES} x i1> {mask}, {typed_operands}")
            case "scalar":
                address = emit(f"getelementptr float, ptr %scalars, i32 {immediate}")
                return builder.emit_splat("float", emit(f"load float, ptr {address}"))
            case "width" | "height":
                size = self._images.load_descriptor(immediate, opcode)
                return builder.emit_splat("float", emit(f"sitofp i32 {size} to float"))
            case "row":
                return builder.emit_splat("float", emit("sitofp i32 %y to float"))
            case "column":
                return emit(f"sitofp {INT_VECTOR} {self._emit_column_vector()} to {FLOAT_VECTOR}")
            case "column_offset":
                columns = emit(f"fptosi {typed_operands} to {INT_VECTOR}")
                return emit(f"mul {INT_VECTOR} {columns}, splat (i32 {immediate})")
            case "row_offset":
                stride = builder.emit_splat(
                    "i32", self._images.load_descriptor(immediate, "stride"), Scope.CALL
                )
                return emit(f"mul {INT_VECTOR} {emit(f'fptosi {typed_operands} to {INT_VECTOR}')}, {stride}")
            case "offset":
                return emit(f"add {INT_VECTOR} {operands[0]}, {operands[1]}")
            case "load_adjacent":
                image, channel = immediate
                return self._images.load_adjacent(image, channel, f"%{self._loop_name}_x", *operands[:2])
            case "load_stretched":
                image, channel = immediate
                return self._images.load_stretched(image, channel, *operands)
        raise ValueError(f"Unknown opcode {opcode!r}.")

    def _emit_column_vector(self) -> str:
        """Return the columns of all lanes, clamped to the row."""
        builder, emit = self._builder, self._builder.emit_instruction
        last_column = builder.emit_splat("i32", emit("sub i32 %width, 1", Scope.CALL), Scope.CALL)
        first_column = builder.emit_splat("i32", f"%{self._loop_name}_x")
        columns = emit(f"add {format_int_vector(range(LANES))}, {first_column}")
        return emit(
            f"call {INT_VECTOR} @llvm.smin.v{LANES}i32({INT_VECTOR} {columns}, {INT_VECTOR} {last_column})"
        )
