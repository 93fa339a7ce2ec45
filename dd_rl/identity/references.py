"""What one function's code reads from outside itself."""

import dis
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from types import CodeType
from typing import Any, NamedTuple

from dd_rl.identity.syntax import instructions, nested

_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT"}
_ADDING = {"add", "append", "setdefault"}
# With these, code can read an attribute without naming it.
_ANY_ATTRIBUTE = {"__dict__", "__getattribute__", "asdict", "astuple", "attrgetter", "eval", "fields"}
_ANY_ATTRIBUTE |= {"getmembers", "model_dump", "vars"}


class Item(NamedTuple):
    key: Any


class Reference(NamedTuple):
    """A name, and the attributes and items that are at once taken from it, as in `config["env"].cost`."""

    name: str
    steps: tuple[str | Item, ...] = ()

    def __str__(self) -> str:
        steps = (f"[{step.key!r}]" if isinstance(step, Item) else f".{step}" for step in self.steps)
        return self.name + "".join(steps)


@dataclass
class Reads:
    globals: list[Reference] = field(default_factory=list)
    enclosed: list[Reference] = field(default_factory=list)
    imports: list[tuple[str, tuple[str, ...]]] = field(default_factory=list)  # (module, names taken from it)
    names: set[str] = field(default_factory=set)  # of attributes
    strings: set[str] = field(default_factory=set)
    written: set[Reference] = field(default_factory=set)  # the globals that it uses as a cache or a counter
    any_attribute: bool = False


@dataclass
class Usage:
    """What the code that a walk reached does. The next walk then knows which members matter."""

    names: set[str] = field(default_factory=set)  # of attributes
    strings: set[str] = field(default_factory=set)
    written: set[tuple[str, Reference]] = field(default_factory=set)  # by module
    folders: set[Path] = field(default_factory=set)  # of the user's modules
    any_attribute: bool = False

    def __or__(self, other: "Usage") -> "Usage":
        return Usage(**{name: value | getattr(other, name) for name, value in vars(self).items()})


@lru_cache(maxsize=4096)
def reads_of(function: CodeType) -> Reads:
    """Bytecode differs between Python's versions, but what this finds in it does not."""
    reads = Reads()
    free = set(function.co_freevars) - {"__class__"}  # which `super()` uses
    stored: set[Reference] = set()
    for code in nested(function):
        steps = instructions(code)
        for index, step in enumerate(steps):
            if step.opname in _GLOBALS:
                reference, rest = _chain(step.argval, steps[index + 1 : index + 40])
                reads.globals.append(reference)
                reads.written.update(_added_to(reference))
                stored.update(_stored_in(reference, rest))
                if step.argval == "getattr" and not _names_its_attribute(rest):
                    reads.any_attribute = True
            elif step.opname == "LOAD_DEREF" and step.argval in free:
                reads.enclosed.append(_chain(step.argval, steps[index + 1 : index + 40])[0])
            elif step.opname == "STORE_GLOBAL":
                reads.written.add(Reference(step.argval))
            elif step.opname == "IMPORT_NAME":
                level, taken = steps[index - 2].argval, steps[index - 1].argval
                reads.imports.append(("." * level + step.argval, taken or ()))
            elif step.opname in (*_ATTRIBUTES, "IMPORT_FROM"):
                reads.names.add(step.argval)
            elif step.opname == "RETURN_CONST" or (
                step.opname in _CONSTANTS and steps[index + 1].opname != "CALL_KW"  # the keywords' names
            ):
                reads.strings.update(_strings(step.argval))
    reads.any_attribute |= bool(_ANY_ATTRIBUTE & {*reads.names, *(each.name for each in reads.globals)})
    # A cache is read where it is written. A function that only sets a global leaves it an input to others.
    loads = Counter(each.name for each in reads.globals)
    reads.written = {each for each in reads.written if loads[each.name] > 0}
    reads.written |= {each for each in stored if loads[each.name] > 1}
    for references in (reads.globals, reads.enclosed):
        references[:] = sorted(set(references), key=str)
    return reads


def _chain(name: str, rest: Sequence[dis.Instruction]) -> tuple[Reference, Sequence[dis.Instruction]]:
    """The reference that starts with `name`, and the instructions after it."""
    steps: list[str | Item] = []
    # Where branches meet, as in `(a if x else b).cost`, the name alone is the safe answer.
    while len(rest) > 1 and not rest[0].is_jump_target:
        first, second = rest[:2]
        is_constant = first.opname in _CONSTANTS and isinstance(first.argval, str | int)
        if first.opname in _ATTRIBUTES and first.argval == "get" and _is_key(second, rest[2:]):
            return Reference(name, (*steps, Item(second.argval))), rest[2:]
        if first.opname in _ATTRIBUTES:
            steps.append(first.argval)
            rest = rest[1:]
        elif is_constant and (second.opname == "BINARY_SUBSCR" or second.argrepr == "[]"):
            steps.append(Item(first.argval))
            rest = rest[2:]
        else:
            break
    return Reference(name, tuple(steps)), rest


def _is_key(step: dis.Instruction, rest: Sequence[dis.Instruction]) -> bool:
    """Whether the call is `get("key")` or `get("key", constant)`."""
    after = next((each.opname for each in rest if each.opname not in _CONSTANTS), "")
    return isinstance(step.argval, str) and step.opname in _CONSTANTS and after in ("PRECALL", "CALL")


def _added_to(reference: Reference) -> Iterator[Reference]:
    name, steps = reference
    if steps and steps[-1] in _ADDING:
        yield from (reference, Reference(name, steps[:-1]))


def _stored_in(reference: Reference, rest: Sequence[dis.Instruction]) -> Iterator[Reference]:
    name, steps = reference
    if len(rest) > 1 and rest[0].opname.startswith("LOAD") and rest[1].opname == "STORE_SUBSCR":
        yield from (reference, Reference(name, (*steps, "get")))
        if rest[0].opname in _CONSTANTS:
            yield Reference(name, (*steps, Item(rest[0].argval)))


def _names_its_attribute(arguments: Sequence[dis.Instruction]) -> bool:
    """Whether a call of `getattr` is like `getattr(self.config, "cost", 0)`."""
    rest = _chain("", arguments[1:])[1]
    return bool(rest) and _is_key(rest[0], rest[1:])


def _strings(constant: Any) -> Iterator[str]:
    if isinstance(constant, str):
        yield constant
    elif isinstance(constant, tuple | frozenset):
        for each in constant:
            yield from _strings(each)
