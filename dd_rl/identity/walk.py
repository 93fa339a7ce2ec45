"""Walking from a class or an object to all the code and values that it reaches in the user's modules."""

import enum
import importlib
import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set
from functools import cached_property, partial, partialmethod
from importlib.util import resolve_name
from itertools import islice
from pathlib import Path, PurePath
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from dd_rl.identity import members
from dd_rl.identity.members import NUMBERS, UNSET
from dd_rl.identity.origins import is_library, package_of
from dd_rl.identity.references import Reference, Usage, reads_of
from dd_rl.identity.syntax import code_digest
from dd_rl.identity.values import array_digest, digest, factory_of, is_array, plain

CODE = "code "  # starts the entry of a function or a class
_MAX_DEPTH = 100  # of objects within objects, which keeps clear of Python's limit on recursion
_MAX_LISTED = 32  # items of a container whose parts get entries of their own


class Walk:
    """Gives each thing that it reaches an entry, under the path by which the user knows it.

    An entry holds a number itself, and otherwise a digest. That of a user's class or object covers
    the names of its members, and each member has its own entry. That of a library's does not, so an
    upgrade may add or remove members.
    """

    def __init__(self, known: Usage) -> None:
        self.entries: dict[str, str] = {}
        self.usage = Usage()
        self.classes: dict[type, None] = {}
        self.packages: set[str] = set()  # the libraries that it met
        self.reads_environment = False
        self._known = known
        self._paths: dict[Any, tuple[str, Any]] = {}  # holds each object, so that no other takes its id
        self._queue: deque[Callable[[], Any]] = deque()
        self._depth, self._everything = 0, known.any_attribute

    def visit(self, path: str, value: Any) -> None:
        """Start from `value`, all of whose attributes count."""
        self._paths[id(value), "root"] = path, value
        self._note(path, value)
        while self._queue:
            self._queue.popleft()()

    def _note(self, path: str, value: Any) -> None:
        text = self._text(path, value)
        shown = type(value) in NUMBERS or value is UNSET or text.startswith(CODE)
        self._enter(path, text if shown else digest(text))

    def _enter(self, path: str, entry: str) -> None:
        # Two things can have one path, as do the classes that one function makes.
        while self.entries.setdefault(path, entry) != entry:
            path += "'"

    def _note_all(self, path: str, values: Mapping[str, Any]) -> list[str]:
        for name in sorted(values):
            self._note(f"{path}.{name}", values[name])
        return sorted(values)

    def _is_used(self, name: str) -> bool:
        return self._everything or self._is_named(name)

    def _is_named(self, name: str) -> bool:
        return name in self._known.names or name in self._known.strings

    def _text(self, path: str, value: Any) -> str:
        """A description that is the same in every process."""
        if value is UNSET:
            return "unset"
        if type(value) in NUMBERS or isinstance(value, bytes | range | slice | np.dtype):
            return repr(value)
        if type(value) is str or isinstance(value, PurePath):
            return self._string(str(value))
        if value is os.environ or value is os.getenv:
            self.reads_environment = True
            return "the environment"
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if id(value) in self._paths:
            return f"see {self._paths[id(value)][0]}"
        if self._depth > _MAX_DEPTH:
            return "deep"
        # Whether equal tuples are one object is up to Python's compiler.
        if not isinstance(value, tuple | frozenset | np.generic):
            self._paths[id(value)] = path, value
        self._depth += 1
        try:
            return self._composite(path, value)
        except Exception:  # a closed file, a leaked tracer or a proxy must not stop the sweep
            return f"an unreadable {type(value).__name__}"
        finally:
            self._depth -= 1

    def _string(self, text: str) -> str:
        self.usage.strings.add(text)
        # The project's folder may be moved.
        for folder in sorted(self._known.folders) if text.startswith(os.sep) else ():
            if Path(text).is_relative_to(folder):
                return f"at {Path(text).relative_to(folder).as_posix()}"
        return ascii(text)

    def _composite(self, path: str, value: Any) -> str:
        if members.is_users_function(value):
            return self._function(path, value)
        if isinstance(value, enum.Enum):
            return f"{self._class(type(value))} {value.name} {self._text(path, value.value)}"
        if is_array(value):
            return array_digest(value)
        if isinstance(value, MethodType):
            return str(self._note_all(path, {"self": value.__self__, "method": value.__func__}))
        if isinstance(value, partial | partialmethod):
            return str(self._note_all(path, {**value.keywords, "function": value.func, "args": value.args}))
        if isinstance(value, property | cached_property):
            return self._text(path, value.fget if isinstance(value, property) else value.func)
        if isinstance(value, staticmethod | classmethod):
            return self._text(path, value.__func__)
        if type(value) in (tuple, list, dict, set, frozenset):
            return self._items(path, value)
        is_function = callable(value) and (hasattr(value, "__name__") or hasattr(value, "__wrapped__"))
        if is_function and is_library(type(value).__module__):
            return self._library_function(path, value)
        return self._object(path, value)

    def _items(self, path: str, container: Any) -> str:
        # The order of a set, and so of a dict that was made from one, changes from process to process.
        if isinstance(container, Mapping):
            keys = sorted(container, key=lambda key: repr(plain(key)))
            pairs: Iterable[Any] = ((repr(plain(key)), (key, container[key])) for key in keys)
        elif isinstance(container, Set):
            pairs = enumerate(sorted(container, key=lambda each: repr(plain(each))))
        else:
            pairs = enumerate(container)
        before = len(self.entries)
        texts = [self._text(f"{path}[{key}]", each) for key, each in pairs]
        if len(container) > _MAX_LISTED:
            added = list(islice(reversed(self.entries), len(self.entries) - before))
            texts += [self.entries.pop(each) for each in added]
        return f"{'table' if isinstance(container, Mapping) else 'list'} {digest(str(texts))}"

    def _object(self, path: str, value: Any) -> str:
        cls, everything, is_record = type(value), self._everything, members.is_record(value)
        text, found = self._class(cls), members.attributes(value)
        if isinstance(value, tuple | list | Mapping | Set):
            text += self._items(path, value)
            found = {} if is_library(cls.__module__) else found
        elif kind := next((kind for kind in (str, int, float) if isinstance(value, kind)), None):
            text += self._text(path, kind(value))
        elif is_library(cls.__module__) and not is_record:
            found = members.library_state(value)
        if is_record and (id(value), "root") not in self._paths:
            found = {name: each for name, each in found.items() if self._is_used(name)}
        self._everything |= members.has_unknown_readers(cls)
        names = self._note_all(path, found)
        self._everything = everything
        if not is_record:  # a library's constructor may have set the others
            is_users = not is_library(cls.__module__)
            names = [name for name in names if hasattr(cls, name) or (is_users and self._is_named(name))]
        return f"{text} {names}"

    def _class(self, cls: type) -> str:
        if is_library(cls.__module__):
            self.classes[cls] = None
            return self._library_name(cls)
        path = _qualified(cls.__module__, cls.__qualname__)
        if cls not in self.classes:
            self.classes[cls] = None
            self._queue.append(partial(self._members, path, cls, self._everything))
        return path

    def _members(self, path: str, cls: type, everything: bool) -> None:
        self._add_folder(getattr(sys.modules.get(cls.__module__), "__dict__", {}))
        # A mixin's members are used by the libraries that its subclasses build on.
        heirs = [each for each in self.classes if cls in each.__mro__]
        everything |= any(map(members.has_unknown_readers, heirs))
        hooks, is_record = set().union(*map(members.hooks, heirs)), all(map(members.is_record, heirs))
        listed = []
        for name, member in sorted(members.class_members(cls).items()):
            inner = members.unwrapped(member)
            is_method = members.is_users_function(inner)
            used = everything or name.startswith("__") or name in hooks or self._is_used(name)
            if not used and (is_method or is_record):
                continue
            if any(members.only_describes(heir, name) for heir in heirs) and name not in self._known.names:
                continue
            self._note(f"{path}.{name}", member)
            # A library may add members to the class. One of the user's can matter just by being there.
            overrides = any(hasattr(base, name) for base in cls.__bases__)
            generated = "<locals>" in getattr(inner, "__qualname__", "") or name == "model_post_init"
            if is_method or name in self._known.strings or (overrides and not generated):
                listed.append(name)
        bases = [self._class(base) for base in cls.__bases__]
        self._enter(f"class {path}", CODE + digest(str([bases, listed])))

    def _library_name(self, value: Any) -> str:
        """Without its module, since a library may move things about."""
        package = package_of(getattr(value, "__module__", None))
        self.packages.add(package)
        return f"{package}:{value.__name__}"

    def _library_function(self, path: str, function: Any) -> str:
        """Its code is the library's business. The values that the user built it from are not."""
        self._note_all(path, members.held_by(function))
        if isinstance(function, FunctionType):
            self._closure(path, function)
        if hasattr(function, "__wrapped__"):
            return self._text(path, function.__wrapped__)
        return self._library_name(function)

    def _closure(self, path: str, function: FunctionType) -> None:
        """What made it counts too: all of optax's schedules are called `schedule`."""
        factory, package = factory_of(function.__code__.co_qualname), function.__globals__.get("__name__")
        if factory is None:
            return
        if not hasattr(function, "__wrapped__"):
            self._note(f"the function that made {path}", factory)
        # Decorators and defaults often change in an upgrade, so they count only within one version.
        if version := getattr(sys.modules.get(package_of(package)), "__version__", None):
            details = str([factory, plain(members.default_values(function))])
            self._note(f"{path}, as {package_of(package)} {version} made it,", details)

    def _module(self, module: ModuleType) -> str:
        name = module.__name__
        if is_library(name):
            self.packages.add(package_of(name))
            self.reads_environment |= module is os and bool({"environ", "getenv"} & self._known.names)
            return f"{package_of(name)}:{name.rpartition('.')[2]}"
        for member in sorted(vars(module)):
            if self._is_used(member) and not member.startswith("__"):
                self._global(vars(module), Reference(member))
        return name

    def _function(self, path: str, function: FunctionType) -> str:
        reads, namespace = reads_of(function.__code__), function.__globals__
        self._add_folder(namespace)
        self.usage.names |= reads.names
        self.usage.strings |= reads.strings
        self.usage.written |= {(namespace.get("__name__", ""), each) for each in reads.written}
        self.usage.any_attribute |= reads.any_attribute
        references = list(reads.globals)
        if {"globals", "eval"} & {each.name for each in references}:
            references += map(Reference, sorted(self._known.strings & namespace.keys()))
        for reference in references:
            self._global(namespace, reference)
        for module, taken in reads.imports:
            self._queue.append(partial(self._import, module, taken, namespace.get("__package__")))
        enclosed = dict(members.enclosed_values(function))
        for reference in reads.enclosed:
            self._follow(f"{path}.", reference, enclosed.get(reference.name, UNSET))
        self._note_all(path, {**members.attributes(function), **members.default_values(function)})
        return CODE + code_digest(function.__code__)

    def _add_folder(self, namespace: Mapping[str, Any]) -> None:
        if file := namespace.get("__file__"):
            self.usage.folders |= {Path(file).absolute().parent, Path(file).resolve().parent}

    def _global(self, namespace: Mapping[str, Any], reference: Reference) -> None:
        module = namespace.get("__name__", "")
        value = namespace.get(reference.name, UNSET)  # as are Python's built-in functions
        is_data = is_library(type(value).__module__) and not callable(value)
        is_cache = (
            (module, reference) in self._known.written and is_data and not isinstance(value, ModuleType)
        )
        if (
            not is_cache
            and not reference.name.startswith("__")
            and (id(namespace), reference) not in self._paths
        ):
            self._paths[id(namespace), reference] = "", namespace
            self._queue.append(partial(self._follow, _qualified(module, ""), reference, value))

    def _follow(self, prefix: str, reference: Reference, value: Any) -> None:
        """Note only the part of `value` that the reference takes: `args.cost`, and not all of `args`."""
        name, steps = reference
        in_library = isinstance(value, ModuleType) and is_library(value.__name__)
        if in_library:
            self._note(prefix + name, value)
        taken, owner = 0, None
        while taken < len(steps) and (inner := members.take(value, steps[taken])) is not None:
            owner, value, taken = value, inner[0], taken + 1
            self.reads_environment |= owner is os.environ
        path = prefix + str(Reference(name, steps[:taken]))
        # A library's constants and functions are its own. Parsed flags that it keeps are the user's.
        is_flag = not isinstance(owner, ModuleType | None) and type(value) in (str, *NUMBERS)
        if owner is not os.environ and (is_flag or not in_library) and (path, id(value)) not in self._paths:
            self._paths[path, id(value)] = path, value
            self._note(path, value)

    def _import(self, name: str, taken: tuple[str, ...], package: str | None) -> None:
        """An import inside a function."""
        try:
            name = resolve_name(name, package)
            if is_library(name):
                self.reads_environment |= name == "os"
                return
            module = importlib.__import__(name, fromlist=taken)
        except Exception:  # it may be in a branch that never runs, and otherwise tracing reports it
            return
        self._module(module)


def _qualified(module: str, name: str) -> str:
    return name if module in ("__main__", "") else f"{module}.{name}"
