"""Giving XLA's `xla_backend_extra_options` to one compilation, and so keeping them from all others.

XLA refuses them among a compilation's options, because they are a map. It takes them from `XLA_FLAGS`, but
then only before JAX starts, and for every program in the process. So we write them into the message that JAX
sends it.
"""

from collections.abc import Mapping
from functools import cache, wraps
from typing import Any

_OPTION = "xla_backend_extra_options"
# The fields' numbers in XLA's CompileOptionsProto, ExecutableBuildOptionsProto and DebugOptions.
_BUILD_OPTIONS, _DEBUG_OPTIONS, _EXTRA_OPTIONS = 3, 3, 500


def extra_options(options: Mapping[str, str]) -> dict[str, Any]:
    """The entry among a program's `compiler_options` that carries these `options`."""
    _teach_jax()
    return {_OPTION: tuple(options.items())}


@cache
def _teach_jax() -> None:
    """A compilation without our entry goes on exactly as before."""
    from jax._src import compiler

    usual: Any = compiler.get_compile_options

    @wraps(usual)
    def with_extra_options(*arguments: Any, **keywords: Any) -> Any:
        overrides = dict(keywords.get("env_options_overrides") or {})
        if _OPTION not in overrides:
            return usual(*arguments, **keywords)
        entries = b"".join(
            _field(_EXTRA_OPTIONS, _field(1, key.encode()) + _field(2, value.encode()))
            for key, value in overrides.pop(_OPTION)
        )
        options = usual(*arguments, **keywords | {"env_options_overrides": overrides})
        # Protocol buffers merge messages that are joined end to end.
        joined = options.SerializeAsString() + _field(_BUILD_OPTIONS, _field(_DEBUG_OPTIONS, entries))
        return type(options).ParseFromString(joined)

    compiler.get_compile_options = with_extra_options


def _field(number: int, content: bytes) -> bytes:
    """jaxlib has no Python classes for these messages."""
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)
