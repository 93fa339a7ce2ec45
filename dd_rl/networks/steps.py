"""The steps that a network is made of. Each says in one place what it holds, costs and computes.

Planning reads the steps without JAX. In a padded network, a step's sizes are the run's true ones, which
are traced, and its arrays are larger than that.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from dd_rl.backends import backend
from dd_rl.deferred import jax, jnp, nn

Shape = tuple[Any, ...]

_HIDDEN_GAIN = math.sqrt(2)


class Layer(NamedTuple):
    """One entry among a network's parameters."""

    name: str
    shapes: dict[str, Shape]  # by array
    has_weights: bool  # if not, as for a norm, it goes with the layer before it
    gain: Any = None  # of orthogonal first values; None if `network.init` does not draw this layer
    present: Any = True  # whether the run's own network has this layer of the padded one
    flattens: bool = False  # whether its kernel is a matrix, whose rows keep the axes of an image


class Cost(NamedTuple):
    """Of one row's pass."""

    multiply_adds: int = 0
    units: int = 0  # the numbers that it keeps for the backward pass
    widest: int = 0  # the outputs of its widest dense layer
    convolves: bool = False

    @staticmethod
    def total(costs: Sequence[Cost]) -> Cost:
        multiply_adds, units, widest, convolves = zip(_FREE, *costs, strict=True)
        return Cost(sum(multiply_adds), sum(units), max(widest), any(convolves))


_FREE = Cost()


class Hidden(NamedTuple):
    """What one hidden layer's units did in a pass."""

    layer: str | None  # that holds the weights into them, if that is known
    outputs: jax.Array  # `[row, unit]`. A convolution has a row for each place in each image.
    real: jax.Array  # `[unit]`: false for padding


@dataclass
class Pass:
    """What the steps of one forward pass share."""

    params: Mapping[str, Any]  # by layer and array
    actions: Any = None  # `[row, action]`, for a network that takes them
    hidden: list[Hidden] | None = None  # if this is a list, the steps add to it


class Step(ABC):
    @abstractmethod
    def __call__(self, x: Any, run: Pass) -> jax.Array:
        """Its outputs `[row, ...]`, for the inputs `x`."""

    def layers(self) -> Iterator[Layer]:
        """Its parameters, in the order of their use."""
        return iter(())

    def cost(self) -> Cost:
        return _FREE

    def own_first_values(self, key: jax.Array) -> dict[str, Any]:
        """By layer and array, the parameters that it draws for itself."""
        return {}


@dataclass
class OneHot(Step):
    """Of discrete observations, or of all of them in order for None."""

    size: int

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        return jnp.eye(self.size) if x is None else jax.nn.one_hot(x, self.size)


@dataclass
class AppendAction(Step):
    def __call__(self, x: Any, run: Pass) -> jax.Array:
        assert run.actions is not None
        return jnp.concatenate([x.reshape(len(x), -1), run.actions], 1)


@dataclass
class Dense(Step):
    name: str
    inputs: Shape
    units: Any
    gain: Any = _HIDDEN_GAIN
    reads_states: bool = False  # its inputs are discrete observations, or None for all of them
    actions: int = 0  # further inputs. Their weights are apart, so that the others' can be padded.

    def layers(self) -> Iterator[Layer]:
        for_actions = {"action_kernel": (self.actions, self.units)} if self.actions else {}
        shapes = {"kernel": (*self.inputs, self.units), **for_actions, "bias": (self.units,)}
        yield Layer(self.name, shapes, True, self.gain, flattens=len(self.inputs) > 1)

    def cost(self) -> Cost:
        return Cost((math.prod(self.inputs) + self.actions) * self.units, self.units, self.units)

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        from dd_rl.networks import products

        own = run.params[self.name]
        kernel = own["kernel"].reshape(-1, len(own["bias"]))
        if self.reads_states:
            rows = products.of_states(x, kernel)
        else:
            rows = backend().product(products.flattened(x), kernel)
        if self.actions:
            rows += backend().product(run.actions, own["action_kernel"])
        return products.with_bias(rows, own["bias"])


@dataclass
class Convolution(Step):
    name: str
    inputs: Shape  # height, width and channels
    channels: Any
    kernel_size: int
    stride: int

    @property
    def outputs(self) -> Shape:
        return *((side - self.kernel_size) // self.stride + 1 for side in self.inputs[:2]), self.channels

    def layers(self) -> Iterator[Layer]:
        kernel = self.kernel_size, self.kernel_size, self.inputs[2], self.channels
        yield Layer(self.name, {"kernel": kernel, "bias": (self.channels,)}, True, _HIDDEN_GAIN)

    def cost(self) -> Cost:
        places, patch = math.prod(self.outputs[:2]), self.kernel_size**2 * self.inputs[2]
        return Cost(places * patch * self.channels, places * (patch + self.channels), convolves=True)

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        from dd_rl.networks import products

        own, images = run.params[self.name], x.reshape(*x.shape[:3], -1)
        return products.convolved(images, own["kernel"], (self.stride, self.stride), own["bias"])


def _real_units(x: jax.Array, units: Any) -> jax.Array | None:
    """None where nothing is padded."""
    return None if isinstance(units, int) else jnp.arange(x.shape[-1]) < units


@dataclass
class Norm(Step):
    """A layer norm over the true units. Padding comes out as zeros, but needs `Mask` to pass no gradient."""

    name: str
    units: Any

    def layers(self) -> Iterator[Layer]:
        yield Layer(self.name, {"scale": (self.units,), "bias": (self.units,)}, False)

    def __call__(self, x: Any, run: Pass) -> Any:
        norm = nn.LayerNorm(use_fast_variance=False)
        return norm.apply({"params": run.params[self.name]}, x, mask=_real_units(x, self.units))


@dataclass
class Mask(Step):
    """Makes the padding zeros, through which no gradient flows."""

    units: Any

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        real = _real_units(x, self.units)
        return x if real is None else jnp.where(real, x, 0)


@dataclass
class Activation(Step):
    """Makes hidden units of the outputs of `layer`."""

    layer: str
    function: str
    units: Any

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        x = nn.gelu(x, approximate=False) if self.function == "gelu" else getattr(nn, self.function)(x)
        x = Mask(self.units)(x, run)
        if run.hidden is not None:
            width = x.shape[-1]
            run.hidden.append(Hidden(self.layer, x.reshape(-1, width), jnp.arange(width) < self.units))
        return x


@dataclass
class Chain(Step):
    """Steps, one after the other."""

    steps: Sequence[Step] = field(default_factory=list)

    def layers(self) -> Iterator[Layer]:
        for step in self.steps:
            yield from step.layers()

    def cost(self) -> Cost:
        return Cost.total([step.cost() for step in self.steps])

    def own_first_values(self, key: jax.Array) -> dict[str, Any]:
        return {name: own for step in self.steps for name, own in step.own_first_values(key).items()}

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        for step in self.steps:
            x = step(x, run)
        return x


@dataclass
class Skippable(Chain):
    """Steps that a run lacks unless `present`. Their inputs are then passed on."""

    present: Any = True

    def layers(self) -> Iterator[Layer]:
        return (layer._replace(present=self.present) for layer in super().layers())

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        y = super().__call__(x, run)
        return y if self.present is True else jnp.where(self.present, y, resized(x, y.shape[-1]))


@dataclass
class Residual(Chain):
    """Steps whose outputs are added to their inputs."""

    def __call__(self, x: Any, run: Pass) -> jax.Array:
        return x + super().__call__(x, run)


def resized(x: jax.Array, width: int) -> jax.Array:
    """With its last axis cut, or filled with zeros, to `width`."""
    return jnp.pad(x[..., :width], [*[(0, 0)] * (x.ndim - 1), (0, max(0, width - x.shape[-1]))])
