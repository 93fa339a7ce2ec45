"""Churn approximated reduction (Tang and Berseth, 2024)."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, model_validator

from dd_rl.agents import Agent
from dd_rl.agents.base import BatchSize
from dd_rl.agents.families import ActorCritic
from dd_rl.agents.roles import Role, action_critics, require_role, roles_of
from dd_rl.backends import backend
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import Gaussian, mean_change
from dd_rl.errors import InputError
from dd_rl.experience import Experience
from dd_rl.interventions.base import Intervention, Update
from dd_rl.networks.shapes import Part
from dd_rl.settings import Count, Flag, NonNegative, mistake, unset_by

_FEWEST_ROWS = 32
_ROLES = ("actor", "critic")
_TINY_PENALTY = 1e-8


class Chain(Intervention):
    """Penalises the change, since one gradient step ago, in the outputs on a second batch.

    Args:
        coefficient: The penalty's weight, or "auto" for `beta` × mean |loss| / mean penalty.
        relative: Whether a fixed coefficient is multiplied by |loss|.
        beta: By default, a value that suits the agent.
        window: The updates over which those means are taken.
        batch_size: Rows in the second batch; by default the agent's, and at least 32.
        networks: Whose outputs: "actor", "critic" or "both".
    """

    coefficient: Annotated[NonNegative | None, BeforeValidator(unset_by("auto"))] = None
    relative: Flag = False
    beta: NonNegative | None = None
    window: Count = 10_000
    batch_size: BatchSize | None = None
    networks: Role = "both"

    looks_back: ClassVar[bool] = True

    @model_validator(mode="after")
    def _fixed_or_automatic(self) -> Chain:
        if self.coefficient is not None and self.beta is not None:
            raise mistake("beta", "sets an automatic coefficient, and `coefficient` a fixed one; keep one")
        if self.coefficient is None and self.relative:
            raise mistake("relative", "applies to a fixed coefficient; add `coefficient`")
        return self

    def check(self, agent: Agent, heads: Mapping[str, Part], experience: Experience) -> None:
        require_role(agent, heads, self.networks)
        if isinstance(agent, ActorCritic):  # for users' agents, this shows when they are traced
            self._require_penalty(agent, ["actor"])

    def _require_penalty(self, agent: Agent, roles: Iterable[str]) -> None:
        if self.networks not in (*roles, "both"):
            raise InputError(
                f'networks: CHAIN has no penalty for the {self.networks} of {agent.kind()}; use "both"'
            )

    def first_memory(self) -> Any:
        """The updates so far, and for each role the running means of |loss| and of the penalty."""
        return jnp.int32(0), {role: jnp.zeros(2) for role in _ROLES}

    def reference_rows(self, experience: Experience) -> int:
        return self.batch_size or max(experience.batch_rows, _FEWEST_ROWS)

    def penalty(self, update: Update, memory: Any) -> tuple[jax.Array | float, Any]:
        count, means, total = memory[0], dict(memory[1]), 0.0
        weight = jnp.where(count > 0, 1 / count, 0)  # the first update has no anchor yet
        agent, churns = update.agent, _churn(update)
        self._require_penalty(agent, churns)
        terms = agent.loss_terms(update.networks, update.batch) if roles_of(agent, update.heads) else {}
        for role, churn in churns.items():
            if self.networks in (role, "both"):
                loss = terms[role].mean() if role in terms else update.loss
                latest = jax.lax.stop_gradient(jnp.stack([jnp.abs(loss), churn]))
                means[role] += weight * (latest - means[role])
                total += churn * self._coefficient(update, role, latest[0], *means[role])
        return total, (jnp.minimum(count + 1, self.window), means)

    def _coefficient(self, update: Update, role: str, loss: Any, mean_loss: Any, mean_churn: Any) -> Any:
        if self.coefficient is not None:
            return self.coefficient * (loss if self.relative else 1)
        beta = _usual_beta(update, role) if self.beta is None else self.beta
        return beta * mean_loss / (mean_churn + _TINY_PENALTY)


def _usual_beta(update: Update, role: str) -> float:
    """It depends on the kind of loss. Too much freezes a network, since less churn raises the coefficient."""
    if action_critics(update.heads):  # the actor's loss is a whole value, far larger than its changes
        return 5e-5 if role == "actor" else 1e-3
    if role == "critic":
        return 0.01
    return 1e-3 if update.agent.ratio_limit() is None else 0.1


def _distinct_states(update: Update) -> tuple[jax.Array, jax.Array]:
    """The reference batch's states, and how often each counts. With few states, each comes only once."""
    drawn = update.reference.observation
    if update.states is None or update.states >= len(drawn):
        return drawn, jnp.ones(len(drawn))
    counts = backend().product(jnp.ones((1, len(drawn))), jax.nn.one_hot(drawn, update.states))[0]
    # A state that was not drawn may have no actions, and so no policy.
    return jnp.where(counts > 0, jnp.arange(update.states), drawn[0]), counts


def _churn(update: Update) -> dict[str, Any]:
    """By role, how far the outputs on the reference batch are from the anchor's."""
    agent, versions = update.agent, (update.networks.online, update.previous)
    states, counts = _distinct_states(update)
    values, anchor_values = (agent.action_values(each, states) for each in versions)
    if values is not None and anchor_values is not None:
        return {"critic": mean_change(values, anchor_values, jnp.square, counts[:, None])}
    policy, anchor = (agent.final_policy(each, states) for each in versions)
    if isinstance(policy, Gaussian) and isinstance(anchor, Gaussian):
        by_state = jnp.square(policy.mean - anchor.mean).mean(-1)
    else:
        by_state = policy.kl(anchor)
    churn = {"actor": jnp.average(by_state, weights=counts)}
    for name in action_critics(update.heads):
        now, before = (each[name](update.reference.observation, update.reference.action) for each in versions)
        churn["critic"] = churn.get("critic", 0) + jnp.square(now - before).mean()
    return churn
