"""What a GPU does in a step, found by walking a compiled program.

A *thunk* is one thing that XLA's runtime does: a kernel, a library's call, a copy, a loop or a branch. The
list of them shows which are launched together as a CUDA graph. Outside one, the host must wait for the device
to choose a branch, or to end a loop whose trip count it does not know.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from dd_rl.backends.hlo import FREE, Instruction, Module

_THUNK = re.compile(r"^( *)(?:\d+: )?(k[A-Z]\w+|body(?=:)|\w*branch\w*(?=:))", re.M)
_LABEL = re.compile(r"expect=([-+.e\d]+)\)*/(?:while|cond)\)*$")  # as `loops.expected` writes it
_CONTROL = {"while": "kWhile", "conditional": "kConditional"}


class Kernel(NamedTuple):
    """A kernel, a library's call or a copy.

    Args:
        name: XLA's own.
        origin: The scopes and the JAX primitive that it came from.
        shape: That of its first result.
        per_step: How often it runs.
        flops: Its arithmetic, each time.
        traffic: The bytes that it reads and writes, each time.
    """

    name: str
    origin: str
    shape: tuple[int, ...]
    per_step: float
    flops: float
    traffic: float


@dataclass
class Census:
    """A program's work in an average step.

    Args:
        launches: Kernels, library calls and copies.
        waits: The times that the host waits for the device, which then stands idle.
        kernels: Each of the former, in the order that they run.
    """

    launches: float = 0.0
    waits: float = 0.0
    kernels: list[Kernel] = field(default_factory=list)

    @property
    def flops(self) -> float:
        """The arithmetic."""
        return sum(each.per_step * each.flops for each in self.kernels)

    @property
    def traffic(self) -> float:
        """The bytes that are read and written."""
        return sum(each.per_step * each.traffic for each in self.kernels)

    def __add__(self, other: "Census") -> "Census":
        return Census(self.launches + other.launches, self.waits + other.waits, self.kernels + other.kernels)


class _Thunk(NamedTuple):
    kind: str
    children: list["_Thunk"]


def take_census(hlo: str, thunks: str, steps: float) -> Census:
    """Walk a program, weighting each loop by its trip count and each branch by its frequency.

    Those that XLA does not know come from the labels of `loops.expected`. Without one, a loop counts as one
    trip, and a branch as its dearest side.

    Args:
        hlo: The compiled program's text.
        thunks: XLA's list of its thunks.
        steps: How many one call of it takes.
    """
    return _walk(Module(hlo), "ENTRY", _parse(thunks), rate=1 / steps, in_graph=False)


def _parse(text: str) -> list[_Thunk]:
    top: list[_Thunk] = []
    stack = [(-1, top)]
    for indent, kind in _THUNK.findall(text):
        while stack[-1][0] >= len(indent):
            stack.pop()
        stack[-1][1].append(thunk := _Thunk(kind, []))
        stack.append((len(indent), thunk.children))
    return top


def _flattened(thunks: list[_Thunk], in_graph: bool) -> Iterator[tuple[_Thunk, bool]]:
    """Loops, branches and single thunks, each with whether it is in a CUDA graph."""
    for thunk in thunks:
        if thunk.children and thunk.kind not in _CONTROL.values():
            yield from _flattened(thunk.children, in_graph or thunk.kind == "kCommandBuffer")
        elif thunk.kind != "kAsyncDone":
            yield thunk, in_graph


def _walk(module: Module, computation: str, thunks: list[_Thunk], rate: float, in_graph: bool) -> Census:
    """`rate` is how often `computation` runs in a step."""
    flat = list(_flattened(thunks, in_graph))
    controls = iter([each for each in flat if each[0].kind in _CONTROL.values()])
    census = Census(launches=rate * sum(thunk.kind not in _CONTROL.values() for thunk, _ in flat))
    for each in module[computation]:
        if each.opcode in _CONTROL:
            thunk, captured = next(controls)
            assert thunk.kind == _CONTROL[each.opcode], "the thunks should follow the instructions"
            census += (_loop if each.opcode == "while" else _branch)(module, each, thunk, rate, captured)
        elif each.opcode not in FREE:
            shape = each.results[0].shape if each.results else ()
            work = module.flops(each), module.traffic(each)
            census.kernels.append(Kernel(each.name, each.origin, shape, rate, *work))
    return census


def _labelled_rate(instruction: Instruction, rate: float) -> float | None:
    label = _LABEL.search(instruction.origin)
    return rate * float(label[1]) if label else None


def _loop(module: Module, loop: Instruction, thunk: _Thunk, rate: float, in_graph: bool) -> Census:
    known = loop.find(r'"known_trip_count":\{"n":"(\d+)"')
    trips = rate * int(known) if known else _labelled_rate(loop, rate)
    trips = rate if trips is None else trips
    *condition, body = thunk.children
    census = _walk(module, loop.find(r"body=(%[\w.-]+)"), body.children, trips, in_graph)
    if known and not in_graph:  # the host counts the trips, and never runs the condition
        return census
    tests = trips + rate  # the last one ends the loop
    testing = _walk(module, loop.find(r"condition=(%[\w.-]+)"), condition, tests, in_graph)
    return Census(waits=0 if in_graph else tests) + testing + census


def _branch(module: Module, branch: Instruction, thunk: _Thunk, rate: float, in_graph: bool) -> Census:
    # The thunks are in XLA's order, whatever they are called: True first for a flag, and last for an index.
    if indexed := branch.find(r"branch_computations=\{(.*?)\}"):
        sides = list(zip(indexed.split(", "), thunk.children, strict=True))[::-1]
    else:
        names = (branch.find(rf"{side}_computation=(%[\w.-]+)") for side in ("true", "false"))
        sides = list(zip(names, thunk.children, strict=True))
    choosing = Census(waits=0 if in_graph else rate)
    if (taken := _labelled_rate(branch, rate)) is None:
        each = (_walk(module, name, side.children, rate, in_graph) for name, side in sides)
        return choosing + max(each, key=lambda census: census.launches)
    for (name, side), own_rate in zip(sides, (taken, max(0, rate - taken)), strict=True):
        choosing += _walk(module, name, side.children, own_rate, in_graph)
    return choosing
