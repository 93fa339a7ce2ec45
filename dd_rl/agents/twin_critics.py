"""What SAC and TD3 have in common."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from dd_rl.agents.base import BatchSize, Functions, TargetRate
from dd_rl.agents.families import ReplayAgent, SeparateCritic
from dd_rl.deferred import jax, jnp
from dd_rl.experience import Transition
from dd_rl.networks import Head
from dd_rl.settings import Count
from dd_rl.spaces import Spaces

CRITICS = ("critic_1", "critic_2")
CRITIC_HEADS = dict.fromkeys(CRITICS, Head(1, takes_action=True))


class TwinCritics(ReplayAgent, SeparateCritic):
    """Learns a continuous policy from replay, against the lesser of two critics.

    Args:
        tau: The share of the way that the target networks move each time.
    """

    buffer_size: Count = 1_000_000
    update_every: BatchSize = 1
    tau: TargetRate = 0.005

    needs_bounds: ClassVar[bool] = True
    roles: ClassVar[Mapping[str, tuple[str, ...]]] = {"actor": ("actor",), "critic": CRITICS}

    @classmethod
    def can_act(cls, spaces: Spaces) -> bool:
        return spaces.continuous


def least_q(critics: Functions, observation: jax.Array, action: jax.Array) -> jax.Array:
    return jnp.minimum(*(critics[name](observation, action)[..., 0] for name in CRITICS))


def both_q(critics: Functions, batch: Transition) -> jax.Array:
    """`[critic, row]`, at the actions that were taken."""
    return jnp.stack([critics[name](batch.observation, batch.action)[..., 0] for name in CRITICS])
