"""An agent's networks together, as far as they are known without any parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dd_rl.errors import InputError
from dd_rl.networks.settings import SIDES, Network
from dd_rl.networks.shapes import Extent, Head, Part, Table, Vector
from dd_rl.networks.steps import Chain, Cost, Layer, Shape
from dd_rl.networks.trunk import Trunk, trunk_of
from dd_rl.spaces import Spaces

_POLICY_GAIN, _VALUE_GAIN = 0.01, 1.0  # of orthogonal output layers, as in CleanRL


class Size(NamedTuple):
    parameters: int
    cost: Cost  # of one row's pass through all of the networks


@dataclass(frozen=True)
class Architecture:
    """Planning reads this, and needs no JAX for the built-in networks.

    Args:
        network: The fitted settings, to whose sizes the networks are padded if `extent` is given.
        heads: The agent's networks, by name.
        spaces: The environment's.
        extent: The run's true sizes.
        roles: The names of the networks that make up the agent's "actor" and its "critic".
    """

    network: Network
    heads: Mapping[str, Part]
    spaces: Spaces
    extent: Extent | None = None
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict, kw_only=True)

    def neural(self) -> dict[str, Head]:
        """The networks that have layers, unlike tables and vectors."""
        return {name: head for name, head in self.heads.items() if isinstance(head, Head)}

    def side_of(self, name: str) -> str | None:
        """The side whose settings the network `name` follows, if it has its own."""
        return next((side for side in self.network.sides() if name in self.roles.get(side, ())), None)

    def settings(self, name: str) -> Network:
        side = self.side_of(name)
        return self.network if side is None else getattr(self.network, side)

    def trunk(self, name: str) -> Trunk:
        """The steps of the network `name`, with the run's true sizes."""
        head, side, extent = self.neural()[name], self.side_of(name), self.extent
        if extent is not None and side is not None:
            extent = extent.sides[side]
        trunk = trunk_of(self.settings(name), extent, head, self.spaces)
        trunk.output.gain = self._output_gain(name, trunk.output.units)
        return trunk

    def _output_gain(self, name: str, outputs: int) -> Any:
        if name not in self.roles.get("actor", ()):
            return _VALUE_GAIN
        if name not in self.roles.get("critic", ()):
            return _POLICY_GAIN
        return np.where(np.arange(outputs) < self.spaces.action.size, _POLICY_GAIN, _VALUE_GAIN)

    def owner(self, name: str) -> str | None:
        """The network whose trunk the network `name` uses, if that is another."""
        head = self.heads[name]
        return head.trunk_of if isinstance(head, Head) else None

    def borrowed_layers(self, name: str) -> list[str]:
        """The layers that the network `name` uses, and whose parameters are its owner's."""
        if self.owner(name) is None:
            return []
        return [layer.name for layer in self._shared(name, borrower=name).layers()]

    def _shared(self, name: str, borrower: str) -> Chain:
        """The steps of the network `name` that `borrower` and its owner have in common."""
        heads, trunk = self.neural(), self.trunk(name)
        takes_action = any(heads[each].takes_action for each in (borrower, self.owner(borrower)) if each)
        return Chain(trunk.encoder if takes_action else [*trunk.encoder, *trunk.hidden])

    def layers(self, name: str) -> list[Layer]:
        """The layers whose parameters the network `name` holds, from input to output."""
        return self._own(name, self.trunk(name).whole)

    def _own(self, name: str, whole: Chain) -> list[Layer]:
        return list(whole.layers())[len(self.borrowed_layers(name)) :]

    def place(self, layer: str, network: str | None = None) -> Any:
        """1 for the output layer, 2 for the true layer before it, and so on.

        A norm goes with the layer before it, and a table or a vector has the place 1.

        Args:
            layer: Its name among a network's parameters.
            network: That network's name. By default, the first that has such a layer.
        """
        for name in self.neural():
            layers = self.layers(name) if network in (None, name) else []
            for index, each in enumerate(layers):
                if each.name == layer:
                    return 1 + sum(later.present for later in layers[index + 1 :] if later.has_weights)
        return 1

    def shapes(self, *names: str) -> dict[tuple[str, ...], Shape]:
        """The true shape of each array, by (network, layer, array), or by (network, "values").

        Args:
            *names: The networks. By default, all.
        """
        shapes: dict[tuple[str, ...], Shape] = {}
        for name in names or self.heads:
            if isinstance(head := self.heads[name], Head):
                for layer in self.layers(name):
                    shapes |= {(name, layer.name, array): shape for array, shape in layer.shapes.items()}
            else:
                shapes[name, "values"] = self._shape_of_values(head)
        return shapes

    def _shape_of_values(self, head: Table | Vector) -> Shape:
        if isinstance(head, Vector):
            return (head.size,)
        return self.spaces.observation.size, head.copies, self.spaces.action.size

    def size(self) -> Size:
        """The planner asks this of many candidates, so it builds each trunk once."""
        shapes, costs = [], [Cost(units=self.spaces.observation.size)]
        for name, head in self.heads.items():
            if isinstance(head, Head):
                whole = self.trunk(name).whole
                shapes += [shape for layer in self._own(name, whole) for shape in layer.shapes.values()]
                costs.append(whole.cost())
            elif isinstance(head, Vector) or not head.is_counter:
                shapes.append(self._shape_of_values(head))
        return Size(sum(map(math.prod, shapes)), Cost.total(costs))

    def check(self, agent: str, targets: tuple[str, ...]) -> None:
        """Refuse whatever cannot train.

        Args:
            agent: Its name, for messages.
            targets: The networks of which it keeps targets.
        """
        for side in self.network.sides():
            self._check_side(agent, side)
        for name in self.neural():
            if self.settings(name).module is not None:
                self.trunk(name)
            if (owner := self.owner(name)) is not None:
                self._check_sharing(agent, name, owner, targets)

    def _check_side(self, agent: str, side: str) -> None:
        actors, critics = (self.neural().keys() & set(self.roles.get(each, ())) for each in SIDES)
        if not (actors if side == "actor" else critics):
            raise InputError(f"network.{side}: {agent} has no {side} network; set these keys in [network]")
        if actors & critics:
            raise InputError(
                f"network.{side}: the actor and the critic of {agent} are one network; "
                "set these keys in [network], or use ppo"
            )

    def _check_sharing(self, agent: str, name: str, owner: str, targets: tuple[str, ...]) -> None:
        start = f"agent: the network {name!r} of {agent} uses the trunk of {owner!r}"
        if owner not in self.neural() or self.owner(owner) is not None:
            raise InputError(f"{start}, which should be another Head with a trunk of its own")
        if name in targets and owner not in targets:
            raise InputError(f"{start}, so its target needs that one's; name both in its Target")
        if self._shared(name, borrower=name) != self._shared(owner, borrower=name):
            raise InputError(
                f"{start}, so they cannot differ there; move those keys from network.actor and "
                "network.critic to [network]"
            )
