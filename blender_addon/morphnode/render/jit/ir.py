"""A builder of textual LLVM IR. Values are passed as strings: a register name or a literal."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from itertools import count

LANES = 8
FLOAT_VECTOR = f"<{LANES} x float>"
INT_VECTOR = f"<{LANES} x i32>"


class Scope(IntEnum):
    """How often an instruction runs: once for each call, for each row, or for each vector of pixels."""

    CALL = 0
    ROW = 1
    PIXEL = 2


class IrBuilder:
    """Emits each distinct instruction once. `lines` has the instructions of each `Scope`."""

    def __init__(self) -> None:
        self.lines: tuple[list[str], ...] = ([], [], [])
        self.scope = Scope.CALL
        self._numbers = count()
        # Both are by instruction. The second also has the registers of the current loop.
        self._hoisted_registers: dict[str, str] = {}
        self._registers: dict[str, str] = {}

    def create_name(self) -> str:
        """Return an unused name for a register or a label."""
        return f"v{next(self._numbers)}"

    def reset_loop_registers(self) -> None:
        """Stop reusing the registers of `Scope.PIXEL`, because their loop has ended."""
        self._registers = dict(self._hoisted_registers)

    def append_lines(self, *lines: str) -> None:
        """Append labels, or instructions with side effects, to `Scope.PIXEL`."""
        self.lines[Scope.PIXEL].extend(lines)

    def emit_instruction(self, instruction: str, scope: Scope | None = None) -> str:
        """Return the register of `instruction`. If it is new, append it to `scope` or the current scope."""
        if instruction not in self._registers:
            scope = self.scope if scope is None else scope
            register = self._registers[instruction] = f"%{self.create_name()}"
            if scope is not Scope.PIXEL:
                self._hoisted_registers[instruction] = register
            self.lines[scope].append(f"{register} = {instruction}")
        return self._registers[instruction]

    def call_intrinsic(self, name: str, *operands: str, scope: Scope | None = None) -> str:
        arguments = ", ".join(f"{FLOAT_VECTOR} {operand}" for operand in operands)
        return self.emit_instruction(f"call {FLOAT_VECTOR} @llvm.{name}.v{LANES}f32({arguments})", scope)

    def emit_shuffle(
        self, first: str, second: str, mask: Iterable[int], operand_type: str = FLOAT_VECTOR
    ) -> str:
        return self.emit_instruction(
            f"shufflevector {operand_type} {first}, {operand_type} {second}, {format_int_vector([*mask])}"
        )

    def emit_splat(self, element_type: str, value: str, scope: Scope | None = None) -> str:
        vector_type = f"<{LANES} x {element_type}>"
        first = self.emit_instruction(
            f"insertelement {vector_type} poison, {element_type} {value}, i32 0", scope
        )
        return self.emit_instruction(
            f"shufflevector {vector_type} {first}, {vector_type} poison, {INT_VECTOR} zeroinitializer", scope
        )

    def emit_transposed_row(self, rows: Sequence[str], index: int) -> str:
        """Return row `index` of the transposes of two 4 x 4 matrices, one in each half of `rows`."""
        interleave = [element + index // 2 * 2 for element in (0, 8, 1, 9, 4, 12, 5, 13)]
        upper = self.emit_shuffle(rows[0], rows[1], interleave)
        lower = self.emit_shuffle(rows[2], rows[3], interleave)
        merge = [element + index % 2 * 2 for element in (0, 1, 8, 9, 4, 5, 12, 13)]
        return self.emit_shuffle(upper, lower, merge)

    def emit_weighted_sum(self, values: Sequence[str], weights: Sequence[str]) -> str:
        """With no `weights`, return the only one of `values`."""
        if not weights:
            return values[0]
        total = self.emit_instruction(f"fmul {FLOAT_VECTOR} {values[0]}, {weights[0]}")
        for value, weight in zip(values[1:], weights[1:], strict=True):
            total = self.call_intrinsic("fmuladd", value, weight, total)
        return total


def format_int_vector(integers: Sequence[int]) -> str:
    return f"<{len(integers)} x i32> <{', '.join(f'i32 {integer}' for integer in integers)}>"
