"""A user's flax module as a step of a network. All that we know of it comes from tracing it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.errors import InvalidRngError
from flax.linen.module import InterceptorContext
from flax.traverse_util import flatten_dict, unflatten_dict
from jax.extend.core import jaxprs_in_params

from dd_rl.backends import backend
from dd_rl.errors import InputError
from dd_rl.identity.values import name_of
from dd_rl.networks import products
from dd_rl.networks.steps import Cost, Hidden, Layer, Pass, Step
from dd_rl.plugins import users_code

_ROWS = 10_007  # a prime, so that the rows can be followed through a trace
_ADDED_LAYERS = ("joining", "output")
_NO_STATE = "dd-rl keeps only parameters, so use nn.LayerNorm in place of batch statistics"


@dataclass
class ModuleStep(Step):
    module: nn.Module
    inputs: tuple[int, ...]
    features: int
    paths: dict[str, tuple[str, ...]]  # for each of our layers, where the module keeps its arrays
    shapes: dict[str, dict[str, tuple[int, ...]]]  # by layer and array
    traced_cost: Cost

    @staticmethod
    def of(module: nn.Module, inputs: tuple[int, ...]) -> "ModuleStep":
        """Trace the module on rows of the shape `inputs`, and refuse it if it cannot train here."""
        doing = f"running the network {name_of(module)} on a batch whose rows each have the shape {inputs}"
        with jax.enable_x64(False), users_code(doing):
            arrays = _parameter_shapes(module, inputs)
            jaxpr, features = _forward_pass(module, unflatten_dict(arrays), inputs)
        paths = {_layer_name(path[:-1]): path[:-1] for path in arrays}
        shapes: dict[str, dict[str, tuple[int, ...]]] = {layer: {} for layer in paths}
        for path, array in arrays.items():
            shapes[_layer_name(path[:-1])][path[-1]] = array.shape
        return ModuleStep(module, inputs, features, paths, shapes, Cost.total(list(map(_cost, jaxpr))))

    def layers(self) -> Iterator[Layer]:
        for name, shapes in self.shapes.items():
            yield Layer(name, shapes, has_weights=any(len(shape) > 1 for shape in shapes.values()))

    def cost(self) -> Cost:
        return self.traced_cost

    def own_first_values(self, key: jax.Array) -> dict[str, Any]:
        def draw(key: jax.Array) -> dict[str, Any]:
            arrays = flatten_dict(_initial_variables(self.module, key, self.inputs).get("params", {}))
            return {
                layer: {name: arrays[*path, name] for name in self.shapes[layer]}
                for layer, path in self.paths.items()
            }

        return backend().batchable(draw)(key)  # an orthogonal initialiser calls LAPACK

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        arrays = {
            (*path, name): array
            for layer, path in self.paths.items()
            for name, array in run.params[layer].items()
        }
        variables, rows = {"params": unflatten_dict(arrays)}, x.reshape(len(x), *self.inputs)
        with nn.intercept_methods(_with_our_products):
            if run.hidden is None:
                features: Any = self.module.apply(variables, rows)
            else:
                features = self._apply_and_watch(variables, rows, run.hidden)
        return features.reshape(len(x), -1).astype(jnp.float32)

    def _apply_and_watch(self, variables: Any, rows: jax.Array, hidden: list[Hidden]) -> jax.Array:
        watcher = _UnitWatcher()
        with nn.intercept_methods(watcher):
            features, sown = self.module.apply(variables, rows, mutable="units")
        for outputs in [*jax.tree.leaves(sown), *watcher.new_units(features)]:
            hidden.append(Hidden(None, outputs, jnp.ones(outputs.shape[1], bool)))
        return features


def _layer_name(path: tuple[str, ...]) -> str:
    """Its path, such as `Block_0.Dense_1`. The module's own arrays are under `module`."""
    name = ".".join(path)
    return ".".join(["module", *path]) if name in ("", "module", *_ADDED_LAYERS) else name


def _refusal(module: nn.Module, reason: str) -> InputError:
    return InputError(f"network.name: {name_of(module)} {reason}")


def _initial_variables(module: nn.Module, key: jax.Array, inputs: tuple[int, ...]) -> Any:
    return nn.meta.unbox(module.init(key, jnp.zeros((1, *inputs), jnp.float32)))


def _parameter_shapes(module: nn.Module, inputs: tuple[int, ...]) -> dict[tuple[str, ...], Any]:
    """By path, in the order in which their layers are first called."""
    order: dict[tuple[str, ...], int] = {}

    def watch(call: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext) -> Any:
        if context.module.scope is not None:
            order.setdefault(context.module.path, len(order))
        if isinstance(context.module, nn.BatchNorm):
            raise _refusal(module, f"has nn.BatchNorm; {_NO_STATE}")
        if isinstance(context.module, nn.Dropout) and context.module.rate > 0:
            raise _refusal(module, "has dropout, and networks here draw no random numbers; remove it")
        return call(*args, **kwargs)

    with nn.intercept_methods(watch):
        variables = jax.eval_shape(lambda: _initial_variables(module, jax.random.key(0), inputs))
    for collection in sorted(variables.keys() - {"params"}):
        raise _refusal(module, f"keeps variables under {collection!r}; {_NO_STATE}")
    arrays = flatten_dict(variables.get("params", {}))
    for path, array in arrays.items():
        if getattr(array, "dtype", None) != jnp.float32:
            raise _refusal(module, f"has a parameter {'.'.join(path)} that is not an array of float32")
    return {path: arrays[path] for path in sorted(arrays, key=lambda path: order.get(path[:-1], 0))}


def _forward_pass(module: nn.Module, params: Any, inputs: tuple[int, ...]) -> tuple[list[Any], int]:
    """The operations on `_ROWS` rows, and how many features each row gets."""
    rows = jax.ShapeDtypeStruct((_ROWS, *inputs), jnp.float32)
    try:
        traced, features = jax.make_jaxpr(lambda *given: module.apply(*given), return_shape=True)(
            {"params": params}, rows
        )
    except InvalidRngError:
        raise _refusal(module, "draws random numbers when it is called, which networks here cannot") from None
    shape = getattr(features, "shape", ())
    if shape[:1] != (_ROWS,) or 0 in shape:
        raise _refusal(module, "should return one array, with a row of features for each observation")
    operations = list(_operations(traced.jaxpr))
    if any(_has_rows(each.invars) and not _has_rows(each.outvars) for each in operations):
        raise _refusal(module, f"mixes the observations of a batch, as a mean over axis 0 does; {_NO_STATE}")
    return operations, math.prod(shape[1:])


def _operations(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _operations(inner)


def _has_rows(variables: Sequence[Any]) -> bool:
    return any(size and size % _ROWS == 0 for each in variables for size in getattr(each.aval, "shape", ()))


def _cost(operation: Any) -> Cost:
    name = operation.primitive.name
    if name not in ("dot_general", "conv_general_dilated"):
        return Cost()
    (left, right), outputs = (each.aval for each in operation.invars), operation.outvars[0].aval
    units, numbers = outputs.size // _ROWS, operation.params["dimension_numbers"]
    if name == "dot_general":
        return Cost(units * math.prod(left.shape[axis] for axis in numbers[0][0]), units, units)
    channels = right.shape[numbers.rhs_spec[0]]
    patch = right.size // channels
    return Cost(units * patch, units + units // channels * patch, convolves=True)


def _with_our_products(call: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext) -> Any:
    """An interceptor that gives plain dense layers and convolutions the products of the built-in ones."""
    # The layer is this call's own copy, so the user's stays as it is.
    layer = context.module
    if type(layer) is nn.Dense and layer.precision is None and layer.dot_general is None:
        object.__setattr__(layer, "dot_general", _dense)
    if type(layer) is nn.Conv and layer.precision is None and layer.conv_general_dilated is None:
        object.__setattr__(layer, "conv_general_dilated", _convolution)
    return call(*args, **kwargs)


def _dense(x: jax.Array, kernel: jax.Array, *_: Any, **__: Any) -> jax.Array:
    """Takes what `nn.Dense` passes to `jax.lax.dot_general`."""
    return backend().product(x.reshape(-1, len(kernel)), kernel).reshape(*x.shape[:-1], -1)


def _convolution(
    images: jax.Array, kernel: jax.Array, strides: Any, padding: Any, **options: Any
) -> jax.Array:
    """Takes what `nn.Conv` passes to `jax.lax.conv_general_dilated`."""
    dilations = {*options["lhs_dilation"], *options["rhs_dilation"]}
    if images.ndim != 4 or dilations != {1} or options["feature_group_count"] != 1:
        return jax.lax.conv_general_dilated(images, kernel, strides, padding, **options)
    if isinstance(padding, str):
        padding = jax.lax.padtype_to_pads(images.shape[1:3], kernel.shape[:2], strides, padding)
    edges = [(0, 0, 0), *((low, high, 0) for low, high in padding), (0, 0, 0)]
    return products.convolved(jax.lax.pad(images, jnp.zeros((), images.dtype), edges), kernel, strides)


class _UnitWatcher:
    """An interceptor that sows the hidden units: whatever enters a layer of weights after the first."""

    def __init__(self) -> None:
        self._seen: list[jax.Array] = []
        self._channels = 0  # of the latest layer, if that is a convolution

    def new_units(self, x: jax.Array) -> list[jax.Array]:
        """`[row, unit]`, unless they were counted before. Flattened channels are still channels."""
        if any(x is each for each in self._seen):
            return []
        self._seen.append(x)
        are_channels = self._channels > 0 and x.shape[-1] % self._channels == 0
        return [x.reshape(-1, self._channels if are_channels else x.shape[-1] if x.ndim > 1 else 1)]

    def __call__(self, call: Callable[..., Any], args: Any, kwargs: Any, context: InterceptorContext) -> Any:
        layer = context.module
        if isinstance(layer, nn.Dense | nn.Conv) and context.method_name == "__call__" and args:
            is_first = not self._seen
            for units in self.new_units(args[0]):
                if not is_first:
                    layer.sow("units", "inputs", units)
            self._channels = layer.features if isinstance(layer, nn.Conv) else 0
        return call(*args, **kwargs)
