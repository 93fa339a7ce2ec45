"""Reinitialising networks (Nikishin and others, 2022)."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, model_validator

from dd_rl.agents import Agent
from dd_rl.agents.roles import Role, networks_of, require_role
from dd_rl.deferred import jax, jnp
from dd_rl.errors import InputError
from dd_rl.experience import Experience, Replay
from dd_rl.interventions.base import Change, Intervention, Moment
from dd_rl.networks import Head
from dd_rl.networks.shapes import Part
from dd_rl.optimizers import map_layers
from dd_rl.settings import Count, Flag, Fraction, NonNegative, mistake, unset_by


class Reset(Intervention):
    """Every so many steps, draws the last `layers` layers afresh. The replay buffer is kept.

    Args:
        every: Steps between resets.
        until: The last step at which one may fall.
        layers: How many, counting from the output layer; by default, all.
        networks: "actor", "critic" or "both".
        keep_optimizer: Whether those layers' optimiser state stays.
        clear_buffer: Whether to empty the replay buffer too.
        shrink: The share of the old weights that stays.
        perturb: The share of fresh weights that is added; by default, 1 - `shrink`.
    """

    every: Count = 200_000
    until: Count | None = None
    layers: Annotated[Count | None, BeforeValidator(unset_by("all"))] = None
    networks: Role = "both"
    keep_optimizer: Flag = False
    clear_buffer: Flag = False
    shrink: Fraction = 0.0
    perturb: NonNegative | None = None

    @model_validator(mode="after")
    def _happens(self) -> Reset:
        if self.until and self.until < self.every:
            raise mistake("until", f"is before the first reset, at step {self.every:,}; raise it")
        return self

    def numbers(self) -> dict[str, float]:
        # A count, but it shapes nothing in the program.
        return {**super().numbers(), "layers": self.layers or math.inf}

    def check(self, agent: Agent, heads: Mapping[str, Part], experience: Experience) -> None:
        require_role(agent, heads, self.networks)
        others = {name for role in agent.roles.keys() - {self.networks} for name in agent.roles[role]}
        if others & {*networks_of(agent, heads, self.networks)} and self.networks != "both":
            raise InputError(
                f'networks: the actor and the critic of {agent.kind()} are one network; use "both"'
            )
        if not self.clear_buffer:
            return
        if not isinstance(experience, Replay):
            raise InputError(f"clear_buffer: {agent.kind()} has no replay buffer; remove it")
        if self.every <= experience.warmup_steps and not self.until:
            raise InputError(
                f"every: a cleared buffer takes {experience.warmup_steps:,} steps to warm up again, so "
                f"{agent.kind()} would never learn; raise it, or lower agent.warmup_steps"
            )

    def period(self) -> int:
        return self.every

    def last_step(self) -> int | None:
        return self.until

    def empties_buffer(self) -> bool:
        return self.clear_buffer

    def act(self, run: Moment) -> Change:
        layers: Any = self.layers  # as `numbers` gives it
        with_role = {name for names in run.agent.roles.values() for name in names}

        def is_chosen(name: str, layer: str) -> Any:
            # A free vector with a role, such as a policy's spread, belongs to the output layer.
            in_a_layer = isinstance(run.heads[name], Head) or name in with_role
            return jnp.less_equal(run.place(layer, name) if in_a_layer else math.inf, layers)

        perturb = 1 - self.shrink if self.perturb is None else self.perturb

        def renewed(chosen: jax.Array, old: Any, fresh: Any) -> Any:
            return jax.tree.map(lambda a, b: jnp.where(chosen, self.shrink * a + perturb * b, a), old, fresh)

        chosen = {
            name: {layer: is_chosen(name, layer) for layer in run.params[name]}
            for name in networks_of(run.agent, run.heads, self.networks)
        }
        params = map_layers(renewed, chosen, run.params, run.fresh_params)
        redrawn = map_layers(lambda each: each & ((self.shrink != 1) | (perturb != 0)), chosen)
        return Change(params, {} if self.keep_optimizer else chosen, renew_targets=redrawn)


class Handover(Intervention):
    """At step `at`, a fresh agent takes over the replay buffer. It follows `priming` in the source.

    Args:
        at: That step.
    """

    at: Count = 10_000

    def period(self) -> int:
        return self.at

    def last_step(self) -> int:
        return self.at

    def act(self, run: Moment) -> Change:
        return Change(run.fresh_params, map_layers(lambda _: True, run.params), renew_targets=True)
