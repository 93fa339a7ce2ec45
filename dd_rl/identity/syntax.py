"""A digest of one function's code, without its comments, docstrings, annotations and layout."""

import ast
import dis
import linecache
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from types import CodeType
from typing import Any

from dd_rl.identity.values import digest

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_NO_EFFECT = {"EXTENDED_ARG", "NOP", "PUSH_NULL"}
_NOT_COMPUTED = {"annotation", "returns", "kind", "type_comment", "type_params"}


def nested(code: CodeType) -> Iterator[CodeType]:
    """The code, and that of every function, class and comprehension in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def instructions(code: CodeType) -> list[dis.Instruction]:
    return [each for each in dis.get_instructions(code) if each.opname not in _NO_EFFECT]


@lru_cache(maxsize=4096)
def code_digest(code: CodeType) -> str:
    """From the syntax tree, which Python's versions share, or from the bytecode where there is no source.

    What runs is the code that was imported, so a file counts only if it still compiles to that.
    """
    running = _bytecode(code)
    linecache.checkcache(code.co_filename)
    compiled, trees = _parsed("".join(linecache.getlines(code.co_filename)))
    for candidate in compiled.get(code.co_qualname, ()):
        found = trees.get((candidate.co_name, candidate.co_firstlineno), [])
        if len(found) == 1 and _bytecode(candidate) == running:
            return digest(ascii(_syntax(found[0])))
    return digest(ascii(running))


@lru_cache(maxsize=64)
def _parsed(source: str) -> tuple[Mapping[str, list[CodeType]], Mapping[tuple[str, int], list[Function]]]:
    """A file's code objects by qualified name, and its functions' trees by name and first line."""
    compiled, trees = defaultdict(list), defaultdict(list)
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them already
            tree = ast.parse(source)
            module = compile(tree, "<source>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return {}, {}
    for code in nested(module):
        compiled[code.co_qualname].append(code)
    for node in ast.walk(tree):
        if isinstance(node, Function):
            first_line = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            trees[getattr(node, "name", "<lambda>"), first_line].append(node)
    return compiled, trees


def _bytecode(code: CodeType) -> list[Any]:
    """The instructions, in a form that is the same for a file and for a notebook's cell."""
    steps = instructions(code)
    counts = code.co_argcount, code.co_kwonlyargcount
    result: list[Any] = [counts, code.co_varnames[: sum(counts)]]
    for step in steps:
        if step.opcode in dis.hasjrel:
            argument: Any = sum(each.offset < step.argval for each in steps)
        elif isinstance(step.argval, CodeType):
            argument = _bytecode(step.argval)
        elif isinstance(step.argval, frozenset):
            argument = sorted(map(repr, step.argval))
        else:
            argument = repr(step.argval)
        result.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return result


def _syntax(function: Function) -> list[Any]:
    """Its name, decorators and defaults are left out: they are values, which are compared as such."""
    nodes = list(ast.walk(function))
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    assigned -= {node.arg for node in nodes if isinstance(node, ast.arg)}
    assigned -= {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    numbers: dict[str, int] = {}

    def dump(node: Any) -> Any:
        if isinstance(node, list):
            return [dump(each) for each in node if not _is_remark(each)]
        if isinstance(node, ast.Name) and node.id in assigned:  # so a local variable may be renamed
            return numbers.setdefault(node.id, len(numbers))
        if isinstance(node, ast.AnnAssign) and node.value:
            return dump(ast.Assign([node.target], node.value))
        if isinstance(node, ast.JoinedStr):  # some versions leave empty strings in it
            return "f", [dump(each) for each in node.values if getattr(each, "value", None) != ""]
        if not isinstance(node, ast.AST):
            return repr(node)
        fields = sorted((name, value) for name, value in ast.iter_fields(node) if name not in _NOT_COMPUTED)
        return type(node).__name__, [(name, dump(value)) for name, value in fields if value not in (None, [])]

    given = function.args
    return dump([given.posonlyargs + given.args, given.vararg, given.kwonlyargs, given.kwarg, function.body])


def _is_remark(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
