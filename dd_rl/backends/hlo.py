"""Reading a compiled program's text: its instructions, and the arithmetic and memory traffic of each."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

_COMPUTATION = re.compile(r"^(ENTRY|%\S+) [^\n]*\{\n(.*?)^\}", re.M | re.S)
_INSTRUCTION = re.compile(r"^ *(ROOT )?(%\S+) = (.*?) ([a-z][\w-]*)\((.*?)\)(.*)$", re.M)
_ARRAY = re.compile(r"\b(?:pred|[a-z]+(\d+)\w*)\[([\d,]*)\]")

# These only name memory, so the device does nothing for them.
FREE = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "opt-barrier"}
_READING_A_PART = {"slice", "dynamic-slice", "gather"}
_WRITING_A_PART = {"dynamic-update-slice", "scatter"}
_MOVING = {"broadcast", "concatenate", "copy", "iota", "pad", "reshape", "reverse", "transpose"}


class Array(NamedTuple):
    """The shape of an array, and the bytes of each element."""

    shape: tuple[int, ...]
    itemsize: float

    @property
    def size(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True, eq=False)
class Instruction:
    """One line of a program.

    Args:
        name: XLA's own.
        opcode: Its kind, such as "fusion" or "while".
        results: One array, or those of a tuple.
        operands: The instructions that it reads.
        attributes: The rest of the line.
    """

    name: str
    opcode: str
    results: list[Array]
    operands: list["Instruction"]
    attributes: str

    @property
    def nbytes(self) -> float:
        """The size of its results."""
        return sum(each.size * each.itemsize for each in self.results)

    def find(self, pattern: str) -> str:
        """The first group of `pattern` in the attributes, or nothing."""
        found = re.search(pattern, self.attributes)
        return found[1] if found else ""

    @property
    def origin(self) -> str:
        """The scopes and the JAX primitive that it came from."""
        return self.find(r'op_name="(.*?)"')


class Module:
    """A program, from the `text` that `Compiled.as_text` gives."""

    def __init__(self, text: str) -> None:
        self._bodies: dict[str, list[Instruction]] = {}
        self._roots: dict[str, Instruction] = {}
        for computation, body in _COMPUTATION.findall(text):
            known: dict[str, Instruction] = {}
            for root, name, shape, opcode, operands, attributes in _INSTRUCTION.findall(body):
                results = [
                    Array(tuple(map(int, re.findall(r"\d+", lengths))), int(bits or 8) / 8)
                    for bits, lengths in _ARRAY.findall(shape)
                ]
                read = [known[each] for each in re.findall(r"%[\w.-]+", operands)]
                known[name] = Instruction(name[1:], opcode, results, read, attributes)
                if root:
                    self._roots[computation] = known[name]
            self._bodies[computation] = list(known.values())

    def __getitem__(self, computation: str) -> list[Instruction]:
        """The instructions of `computation`, such as "ENTRY" or "%region_0.1", in the order that they run."""
        return self._bodies[computation]

    def flops(self, instruction: Instruction) -> float:
        """A multiply-add counts as two, and any other operation on an element as one."""
        opcode, operands = instruction.opcode, instruction.operands
        if opcode == "fusion":
            return sum(map(self.flops, self[instruction.find(r"calls=(%[\w.-]+)")]))
        if summed := instruction.find(r'lhs_contracting_dim\w*(?:=\{|":\[)([\d,"]*)'):
            lengths = (operands[0].results[0].shape[int(axis)] for axis in re.findall(r"\d+", summed))
            return 2 * instruction.results[0].size * math.prod(lengths)
        if "dim_labels=" in instruction.attributes:
            return _convolution_flops(instruction)
        if opcode in FREE | _MOVING | _READING_A_PART | _WRITING_A_PART or not instruction.results:
            return 0
        return max(each.size for other in (instruction, *operands) for each in other.results)

    def traffic(self, instruction: Instruction) -> float:
        """The bytes that a kernel reads and writes, if it touches each once, and whether cached or not."""
        if instruction.opcode != "fusion":
            read = sum(_read(instruction, position) for position in range(len(instruction.operands)))
            return read + _written(instruction)
        fused = instruction.find(r"calls=(%[\w.-]+)")
        uses = defaultdict(list)
        for user in self[fused]:
            for position, operand in enumerate(user.operands):
                uses[operand].append((user, position))

        def read_from(source: Instruction) -> float:
            parts = (
                read_from(user) if user.opcode == "bitcast" else _read(user, at) for user, at in uses[source]
            )
            return min(source.nbytes, sum(parts))

        parameters = (each for each in self[fused] if each.opcode == "parameter")
        return sum(map(read_from, parameters)) + _written(self._roots[fused])


def _read(instruction: Instruction, position: int) -> float:
    """The bytes that it reads of one of its operands."""
    if position == 0 and instruction.opcode in _READING_A_PART:
        return instruction.nbytes
    if position == 0 and instruction.opcode in _WRITING_A_PART:  # XLA adds a copy if it cannot do it in place
        return 0
    return instruction.operands[position].nbytes


def _written(instruction: Instruction) -> float:
    if instruction.opcode in ("tuple", "bitcast"):
        return sum(map(_written, instruction.operands))
    if instruction.opcode in _WRITING_A_PART:
        return instruction.operands[-1 if instruction.opcode == "scatter" else 1].nbytes
    if instruction.opcode == "custom-call":  # the results of a library's call end with its scratch space
        arrays = instruction.results
        arrays = arrays[:-1] if len(arrays) > 1 and arrays[-1].itemsize == 1 else arrays
        return sum(each.size * each.itemsize for each in arrays)
    return instruction.nbytes


def _convolution_flops(instruction: Instruction) -> float:
    """A gradient takes as much as the forward pass, with the same three arrays in other roles."""
    first, second, result = (each.results[0] for each in (*instruction.operands[:2], instruction))
    target = instruction.find(r'custom_call_target="(.*?)"')
    kernel, output = second, result
    if "BackwardInput" in target:
        output = first
    elif "BackwardFilter" in target:
        kernel, output = result, second
    output_channels = kernel.shape[instruction.find(r"dim_labels=\w+_(\w+)->").index("o")]
    return 2 * output.size * kernel.size / output_channels
