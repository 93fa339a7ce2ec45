"""How much updates change the outputs on held-out states."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from dd_rl.agents.families import ValueAgent
from dd_rl.agents.roles import action_critics
from dd_rl.deferred import jax, jnp
from dd_rl.distributions import Categorical, mean_change
from dd_rl.metric import Metric
from dd_rl.probes.base import Scheduled, Snapshot
from dd_rl.settings import Whole, whole_number

MAX_LAG, MAX_LAGS = 10_000, 100
_SAMPLED_ACTIONS = 32  # for each state


def _in_order(lags: tuple[int, ...]) -> tuple[int, ...]:
    if not 0 < len(lags) <= MAX_LAGS:
        raise ValueError(f"should list from 1 to {MAX_LAGS} lags")
    return tuple(sorted(set(lags)))


Lags = Annotated[
    tuple[Annotated[int, whole_number(1, MAX_LAG), Whole], ...],
    AfterValidator(_in_order),
]


class Churn(Scheduled):
    """The change in greedy actions, values and policy over the last `lags` updates."""

    lags: Lags = (1, 2, 5, 10, 20)

    metrics: ClassVar[Mapping[str, Metric]] = {
        "greedy_churn": Metric("Share of greedy actions changed", order=1, compared_with=("entropy",)),
        "value_churn": Metric("Change in all values", order=2),
        "greedy_value_churn": Metric("Change in the greedy action's value", order=3),
        "policy_churn": Metric("Change in the policy", order=4, compared_with=("entropy",)),
        "clip_violations": Metric("Share of ratios outside the clip range", order=5),
        "critic_churn": Metric("Change in value due to the critic", order=6),
        "actor_churn": Metric("Change in value due to the actor", order=7),
    }

    def update_lags(self) -> tuple[int, ...]:
        return self.lags

    def measure(self, run: Snapshot) -> dict[str, jax.Array]:
        return _policy_churn(run) | _value_churn(run)


def _policy_churn(run: Snapshot) -> dict[str, jax.Array]:
    agent, churn = run.agent, {}
    old: Any = agent.final_policy(run.earlier, run.observations)
    new: Any = agent.final_policy(run.networks, run.observations)
    if isinstance(old, Categorical):
        changed = old.log_probabilities.argmax(-1) != new.log_probabilities.argmax(-1)
        churn["greedy_churn"] = changed.mean()
    if not isinstance(agent, ValueAgent):  # between greedy policies, KL is zero or infinite
        churn["policy_churn"] = old.kl(new).mean()
    if (limit := agent.ratio_limit()) is not None:
        shape = (_SAMPLED_ACTIONS, len(run.observations), run.env.spaces().action_draws)
        actions = old.sample(jax.random.uniform(run.key, shape, minval=2.0**-24))
        ratio = jnp.exp(new.log_probability(actions) - old.log_probability(actions))
        churn["clip_violations"] = (jnp.abs(ratio - 1) > limit).mean()
    return churn


def _value_churn(run: Snapshot) -> dict[str, jax.Array]:
    agent, versions = run.agent, (run.earlier, run.networks)
    old, new = (agent.value(each, run.observations) for each in versions)
    if old is None or new is None:
        return {}
    old_q, new_q = (agent.action_values(each, run.observations) for each in versions)
    if old_q is not None and new_q is not None:
        return {"value_churn": mean_change(new_q, old_q), "greedy_value_churn": mean_change(new, old)}
    churn = {"value_churn": mean_change(new, old)}
    if critics := action_critics(agent.heads(run.env.spaces())):
        new_critics_only = {**run.earlier, **{name: run.networks[name] for name in critics}}
        between: Any = agent.value(new_critics_only, run.observations)
        churn |= {"critic_churn": mean_change(between, old), "actor_churn": mean_change(new, between)}
    return churn
