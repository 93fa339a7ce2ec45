"""Signs that a network is losing its ability to learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from dd_rl.agents.roles import Role, networks_of
from dd_rl.backends import backend
from dd_rl.deferred import jax, jnp, optax
from dd_rl.metric import Metric
from dd_rl.networks import Head
from dd_rl.networks.dormancy import dormant_units
from dd_rl.probes.base import Probe, Scheduled, Snapshot
from dd_rl.settings import NonNegative

if TYPE_CHECKING:
    from dd_rl.networks.model import Activity


class _OfUnits(Scheduled):
    networks: Role = "both"

    def activities(self, run: Snapshot) -> list[Activity]:
        """Of the chosen networks, if they have hidden layers."""
        heads = run.agent.heads(run.env.spaces())
        names = networks_of(run.agent, heads, self.networks)
        return [
            run.activity(name)
            for name in names
            if isinstance(heads[name], Head) and len(run.params[name]) > 1
        ]


class Dormancy(_OfUnits):
    """The share of hidden units whose mean |output| is at most `threshold` times their layer's."""

    threshold: NonNegative = 0.025

    metrics: ClassVar[Mapping[str, Metric]] = {
        "dormant_fraction": Metric(
            "Share of dormant units", figure="probes", order=1, compared_with=("entropy",)
        )
    }

    def measure(self, run: Snapshot) -> dict[str, jax.Array]:
        dormant, units = [], []
        for outputs, real in (layer for activity in self.activities(run) for layer in activity.layers):
            dormant.append(dormant_units(outputs, real, self.threshold))
            units.append(real)
        return (
            {"dormant_fraction": jnp.concatenate(dormant).sum() / jnp.concatenate(units).sum()}
            if units
            else {}
        )


class Rank(_OfUnits):
    """The last hidden layer's effective rank: the exponential of the entropy of its singular values."""

    metrics: ClassVar[Mapping[str, Metric]] = {
        "effective_rank": Metric("Effective rank", figure="probes", order=2, compared_with=("entropy",))
    }

    def measure(self, run: Snapshot) -> dict[str, jax.Array]:
        ranks = [effective_rank(activity.features) for activity in self.activities(run)]
        return {"effective_rank": jnp.stack(ranks).mean()} if ranks else {}


def effective_rank(features: jax.Array) -> jax.Array:
    finite = jnp.isfinite(features).all()
    singular = backend().singular_values(jnp.where(finite, features, 0))
    rank = jnp.exp(jax.scipy.special.entr(singular / singular.sum()).sum())
    return jnp.where(finite, jnp.where(singular.sum() > 0, rank, 0), jnp.nan)


class Norms(Scheduled):
    """The length of all the parameters, and of the loss's gradient. `dormancy` and `rank` bring it along."""

    uses_loss: ClassVar[bool] = True
    gives_way: ClassVar[bool] = True  # since it may come unasked
    metrics: ClassVar[Mapping[str, Metric]] = {
        "weight_norm": Metric("Weight norm", figure="probes", order=5),
        "gradient_norm": Metric("Gradient norm", figure="probes", order=6, heavy_tailed=True),
    }

    def measure(self, run: Snapshot) -> dict[str, jax.Array]:
        if not run.agent.is_neural:
            return {}
        gradient = jax.grad(run.loss)(run.params)
        return {"weight_norm": optax.tree.norm(run.params), "gradient_norm": optax.tree.norm(gradient)}


def with_norms(probes: Sequence[Probe]) -> tuple[Probe, ...]:
    bringers = [probe for probe in probes if isinstance(probe, _OfUnits)]
    if bringers and not any(isinstance(probe, Norms) for probe in probes):
        return *probes, Norms(every=bringers[0].every)
    return tuple(probes)
