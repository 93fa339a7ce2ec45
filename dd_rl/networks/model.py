"""An agent's networks together, and the functions that the agent calls."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from dd_rl.backends.product import product
from dd_rl.networks.initial import initial_params, without_padding
from dd_rl.networks.normalizer import Normalizer
from dd_rl.networks.shapes import Extent, Head, Network, Part, Table, Vector, has_layer
from dd_rl.networks.trunk import MAX_ONE_HOT, Trunk
from dd_rl.spaces import Box, Spaces

Params = dict[str, Any]


class Activity(NamedTuple):
    layers: list[tuple[jax.Array, jax.Array]]  # each one's outputs `[row, unit]`, and which units are real
    features: jax.Array  # `[row, feature]`: what the output layer sees. Padding is zeros.


@dataclass(frozen=True)
class Model:
    """A run's networks, padded to `network` if `extent` is given.

    Functions are made from a *view* of the parameters. That is the parameters themselves or, if
    `tabulated`, each network's outputs for every state, so that a call is only a lookup.
    """

    network: Network
    heads: Mapping[str, Part]
    spaces: Spaces
    extent: Extent | None = None
    tabulated: bool = False
    normalizer: Normalizer | None = None

    def initial_params(self, seed: jax.Array, step: jax.Array | int = 0) -> Params:
        return initial_params(self.network, self.heads, self.spaces, self.extent, seed, step)

    def without_padding(self, params: Params) -> Params:
        return without_padding(params, self.network, self.heads, self.spaces, self.extent)

    def view(self, params: Params) -> Params:
        """`params` may hold only some of the networks."""
        return {
            name: {"values": self._rows(name, own, None)} if self.is_tabulated(name) else own
            for name, own in params.items()
        }

    def functions(self, view: Params) -> dict[str, Callable[..., jax.Array]]:
        """For each network, a function from observations with any leading axes to outputs."""
        return {name: partial(self._call, name, view[name]) for name in self.heads if name in view}

    def activity(self, name: str, params: Params, observations: jax.Array, actions: jax.Array) -> Activity:
        """What the hidden units of the network `name` do. `actions` are for a network that takes them."""
        head = self.heads[name]
        assert isinstance(head, Head)
        _, rows = self._inputs(observations, actions if head.takes_action else None)
        seen = Trunk(self.network, head, self.spaces).apply(
            {"params": params[name]}, rows, self.extent, mutable=["activity", "features"]
        )[1]
        layers = [
            (outputs.reshape(-1, outputs.shape[-1]), real & has_layer(self.extent, layer))
            for layer, ((outputs, real),) in seen["activity"].items()
        ]
        return Activity(layers, seen["features"]["last"][0].reshape(len(rows), -1))

    def is_tabulated(self, name: str) -> bool:
        head = self.heads[name]
        return self.tabulated and isinstance(head, Head) and not head.takes_action

    def _call(self, name: str, view: Params, observations: Any = None, actions: Any = None) -> jax.Array:
        head = self.heads[name]
        if isinstance(head, Vector):
            return view["values"]
        if isinstance(head, Table):
            table = (
                view["values"]
                if head.is_counter
                else self._masked(view["values"], lambda allowed: allowed[:, None])
            )
            return table if observations is None else _look_up(table, observations)
        if self.is_tabulated(name):
            by_product = len(view["values"]) <= MAX_ONE_HOT and isinstance(observations, jax.Array)
            outputs = (_look_up_outputs if by_product else _look_up)(view["values"], observations)
        else:
            leading, rows = self._inputs(observations, actions)
            outputs = self._rows(name, view, rows).reshape(*leading, -1)
        return self._masked(outputs, lambda allowed: allowed[observations]) if head.per_action else outputs

    def _masked(self, outputs: jax.Array, align: Callable[[jax.Array], jax.Array]) -> jax.Array:
        """-inf for the actions that a state lacks. `align` matches `[state, output]` to `outputs`."""
        if self.spaces.allowed is None:
            return outputs
        extra = outputs.shape[-1] - self.spaces.action.size
        allowed = np.pad(self.spaces.allowed, ((0, 0), (0, extra)), constant_values=True)
        return jnp.where(align(jnp.asarray(allowed)), outputs, -jnp.inf)

    def _inputs(
        self, observations: jax.Array, actions: jax.Array | None
    ) -> tuple[tuple[int, ...], jax.Array]:
        """The leading axes, and the inputs with those flattened into rows."""
        space = self.spaces.observation
        if isinstance(space, Box):
            leading = observations.shape[: observations.ndim - len(space.shape)]
            rows = self.normalizer(observations) if self.normalizer else observations.astype(jnp.float32)
            rows = rows.reshape(-1, *((*space.shape, 1)[:3] if self.network.channels else (space.size,)))
        else:
            leading, rows = observations.shape, observations.ravel()
            rows = rows if actions is None else jax.nn.one_hot(rows, space.size)
        return leading, rows if actions is None else jnp.concatenate(
            [rows, actions.reshape(len(rows), -1)], 1
        )

    def _rows(self, name: str, params: Params, rows: jax.Array | None) -> Any:
        head = self.heads[name]
        assert isinstance(head, Head)
        return Trunk(self.network, head, self.spaces).apply({"params": params}, rows, self.extent)


def _look_up(table: jax.Array, states: jax.Array) -> jax.Array:
    return table.at[states].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _looked_up_tangent(tangent: jax.Array, outputs: jax.Array, _: Any, states: jax.Array) -> jax.Array:
    """A gather's own gradient is a scatter, which keeps a loop from becoming one kernel."""
    return product(jax.nn.one_hot(states.ravel(), len(tangent), dtype=tangent.dtype), tangent).reshape(
        outputs.shape
    )


_look_up_outputs = jax.custom_jvp(_look_up)
_look_up_outputs.defjvps(_looked_up_tangent, None)
