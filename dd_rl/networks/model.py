"""An agent's networks together, and the functions that the agent calls."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from dd_rl.networks.architecture import Architecture
from dd_rl.networks.initial import initial_params, without_padding
from dd_rl.networks.normalizer import Normalizer
from dd_rl.networks.products import look_up, look_up_outputs
from dd_rl.networks.shapes import Head, Table, Vector
from dd_rl.networks.steps import Hidden, Pass
from dd_rl.networks.units import Units
from dd_rl.spaces import Box

Params = dict[str, Any]


class Activity(NamedTuple):
    layers: list[tuple[jax.Array, jax.Array]]  # each one's outputs `[row, unit]`, and which units are real
    features: jax.Array  # `[row, feature]`: what the output layer sees. Padding is zeros.


@dataclass(frozen=True)
class Model(Architecture):
    """A run's networks, as functions of their parameters, which are nested by network, layer and array.

    Functions are made from a *view* of the parameters. That is the parameters themselves or, if
    `tabulated`, each network's outputs for every state, so that a call is only a lookup.
    """

    tabulated: bool = False
    normalizer: Normalizer | None = None

    def initial_params(self, seed: jax.Array, step: jax.Array | int = 0) -> Params:
        """First values. Each `step` gives independent ones."""
        return initial_params(self, seed, step)

    def without_padding(self, params: Params) -> Params:
        """`params`, of any of the networks and layers, with zeros wherever they are padded."""
        return without_padding(self, params)

    def with_matrices(self, tree: Params) -> Params:
        """A tree like the parameters, or part of them, in which each dense layer's kernel has two axes."""
        flat = flatten_dict(tree)
        for name in tree.keys() & self.neural().keys():
            for layer in (each for each in self.layers(name) if each.flattens):
                if (path := (name, layer.name, "kernel")) in flat:
                    shape = layer.shapes["kernel"]
                    flat[path] = jnp.broadcast_to(flat[path], shape).reshape(-1, shape[-1])
        return unflatten_dict(flat)

    def view(self, params: Params) -> Params:
        """`params` may hold only some of the networks."""
        return {
            name: {"values": self.trunk(name).whole(None, Pass(own))} if self.is_tabulated(name) else own
            for name, own in params.items()
        }

    def functions(self, view: Params) -> dict[str, Callable[..., jax.Array]]:
        """For each network in `view`, a function from observations with any leading axes to outputs.

        A network that uses another's trunk needs that one in `view` too.
        """
        return {name: partial(self._call, name, view) for name in self.heads if name in view}

    def is_tabulated(self, name: str) -> bool:
        head = self.heads[name]
        if not (self.tabulated and isinstance(head, Head)) or head.takes_action:
            return False
        return head.trunk_of is None and name not in map(self.owner, self.heads)

    def activity(self, name: str, params: Params, observations: jax.Array, actions: jax.Array) -> Activity:
        """What the hidden units of a network do.

        Args:
            name: The network's.
            params: All of the networks'.
            observations: With any leading axes.
            actions: With the same, for a network that takes them.
        """
        hidden, features = self._watch(name, params, observations, actions)
        return Activity([(each.outputs, each.real) for each in hidden], features.reshape(len(features), -1))

    def units(self, name: str, params: Params, observations: jax.Array, actions: jax.Array) -> list[Units]:
        """One for each hidden layer of a network that `knows_its_units`. The arguments are `activity`'s.

        Units that another network also reads, through a shared trunk, count as not `real`.
        """
        layers = self.layers(name)
        names = [layer.name for layer in layers]
        shared = [len(self.borrowed_layers(each)) for each in self.heads if self.owner(each) == name]

        def is_read_only_here(place: int) -> Any:
            """Under padding, which layer is the last shared one depends on the run's depth."""
            found: Any = True
            for count in (count for count in shared if place < count):
                later = [layer.present for layer in layers[place + 1 : count] if layer.has_weights]
                found &= jnp.array(later, bool).any()
            return found

        return [
            Units(each.outputs, each.real & is_read_only_here(place), layers[place:], params[name])
            for each in self._watch(name, params, observations, actions)[0]
            if each.layer is not None
            for place in [names.index(each.layer)]
        ]

    def _watch(
        self, name: str, params: Params, observations: jax.Array, actions: jax.Array
    ) -> tuple[list[Hidden], jax.Array]:
        """The hidden layers that the network holds, and the inputs of its output layer."""
        _, x, run = self._start(name, params, observations, actions)
        present = {layer.name: layer.present for layer in self.layers(name)}
        hidden: list[Hidden] = []
        for step in self.trunk(name).whole.steps[:-1]:
            run.hidden = []
            x = step(x, run)
            holds_it = any(layer.name in present for layer in step.layers())
            for each in run.hidden:
                if each.layer in present:
                    hidden.append(each._replace(real=each.real & present[each.layer]))
                elif each.layer is None and holds_it:
                    hidden.append(each)
        return hidden, x

    def _call(self, name: str, view: Params, observations: Any = None, actions: Any = None) -> jax.Array:
        head = self.heads[name]
        if isinstance(head, Vector):
            return view[name]["values"]
        if isinstance(head, Table):
            table = view[name]["values"]
            if not head.is_counter:
                table = self._masked(table, lambda allowed: allowed[:, None])
            return table if observations is None else look_up(table, observations)
        if self.is_tabulated(name):
            outputs = look_up_outputs(view[name]["values"], observations)
        else:
            leading, rows, run = self._start(name, view, observations, actions)
            outputs = self.trunk(name).whole(rows, run).reshape(*leading, -1)
        chex.assert_axis_dimension(outputs, -1, head.outputs + head.dueling)
        if head.dueling:
            outputs = self._dueling(outputs, observations)
        return self._masked(outputs, lambda allowed: allowed[observations]) if head.per_action else outputs

    def _dueling(self, outputs: jax.Array, observations: jax.Array) -> jax.Array:
        """Q = V + A - mean(A), from a layer that gives the advantages first and the value last."""
        advantages, others, value = jnp.split(outputs, [self.spaces.action.size, outputs.shape[-1] - 1], -1)
        exists = None if self.spaces.allowed is None else jnp.asarray(self.spaces.allowed)[observations]
        count = advantages.shape[-1] if exists is None else exists.sum(-1, keepdims=True).clip(1)
        mean = advantages.sum(-1, keepdims=True, where=exists) / count
        return jnp.concatenate([value + advantages - mean, others], -1)

    def _masked(self, outputs: jax.Array, align: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """-inf for the actions that a state lacks. `align` matches `[state, output]` to `outputs`."""
        if self.spaces.allowed is None:
            return outputs
        extra = outputs.shape[-1] - self.spaces.action.size
        allowed = np.pad(self.spaces.allowed, ((0, 0), (0, extra)), constant_values=True)
        return jnp.where(align(jnp.asarray(allowed)), outputs, -jnp.inf)

    def _start(
        self, name: str, params: Params, observations: jax.Array, actions: Any
    ) -> tuple[tuple[int, ...], jax.Array, Pass]:
        """The leading axes, the observations with those flattened into rows, and the rest of a pass."""
        space, head = self.spaces.observation, self.neural()[name]
        if isinstance(space, Box):
            leading = observations.shape[: observations.ndim - len(space.shape)]
            rows = self.normalizer(observations) if self.normalizer else observations.astype(jnp.float32)
            if space.pixels and not self.normalizer:
                rows = rows / 255
            rows = rows.reshape(-1, *space.shape)
        else:
            leading, rows = observations.shape, observations.ravel()
        layers = params[name]
        if head.trunk_of is not None:
            borrowed = {layer: params[head.trunk_of][layer] for layer in self.borrowed_layers(name)}
            layers = layers | (borrowed if head.trains_trunk else jax.lax.stop_gradient(borrowed))
        return leading, rows, Pass(layers, actions.reshape(len(rows), -1) if head.takes_action else None)
