"""Exact returns and value errors on a procedural lake's training, held-out and shifted levels."""

from __future__ import annotations

from functools import partial
from typing import Any, Protocol

from dd_rl.deferred import jax, jnp
from dd_rl.envs.base import Behaviour
from dd_rl.envs.lake_levels import Pool, Split
from dd_rl.envs.lake_solver import Lakes
from dd_rl.envs.lake_tiles import by_tile, observe, rows_at
from dd_rl.metric import Metric

_return = partial(Metric, better="higher", kind="return", figure="generalization")
_error = partial(Metric, scale="log", better="lower", kind="error", figure="generalization")
METRICS = {
    "test_return": _return("Held-out return", order=1, headline=True, summary=True, training="train_return"),
    "train_return": _return("Training return", order=2, summary=True),
    "generalization_gap": Metric(
        "Training − held-out return", better="lower", figure="generalization", order=3
    ),
    "test_error": _error("Held-out error", order=4, headline=True, summary=True, training="train_error"),
    "train_error": _error("Error on the training levels", order=5),
    "test_critic_error": _error(
        "Critic's held-out error", order=6, headline=True, training="train_critic_error"
    ),
    "train_critic_error": _error("Critic's error on the training levels", order=7),
    "dense_return": _return("Return, dense", order=11),
    "large_return": _return("Return, large", order=12),
}


class Levels(Protocol):
    """What is needed of a `ProceduralLake`."""

    levels: int
    test_levels: int

    @property
    def slip(self) -> float: ...

    def pool(self, split: Split) -> Pool: ...

    def places(self, split: Split, numbers: Any) -> jax.Array: ...

    def time_limit(self, split: Split) -> int: ...


def generalization(env: Levels, behaviour: Behaviour) -> dict[str, jax.Array]:
    """Each set has `test_levels` levels. Of the training levels, those are the first so many.

    Args:
        env: The run's environment, which knows its levels.
        behaviour: If it has Q or V, that is compared with the optimum. V, without Q, is a critic's estimate
            of its own policy's value, so it is compared with that too.
    """
    numbers = jnp.arange(env.test_levels)

    def levels(kind: str, *splits: Split) -> jax.Array:
        tables = [getattr(env.pool(split), kind) for split in splits]
        return jnp.concatenate(
            [rows_at(table, env.places(split, numbers)) for table, split in zip(tables, splits, strict=True)]
        )

    def play(*splits: Split) -> tuple[jax.Array, jax.Array, jax.Array | None]:
        """Sets of one size are solved as one, which is quicker to compile."""
        holes = levels("holes", *splits)
        policy, estimates = _outputs(behaviour, holes)
        return Lakes(by_tile(holes), env.slip).success(policy, env.time_limit(splits[0])), policy, estimates

    def train_and_test(name: str, by_level: jax.Array) -> dict[str, jax.Array]:
        train, test = jnp.split(by_level, 2)
        return {f"train_{name}": train.mean(where=numbers < env.levels), f"test_{name}": test.mean()}

    success, policy, estimates = play("train", "test", "dense")
    unshifted = 2 * env.test_levels
    values = train_and_test("return", success[:unshifted])
    values |= {
        "generalization_gap": values["train_return"] - values["test_return"],
        "dense_return": success[unshifted:].mean(),
        "large_return": play("large")[0].mean(),
    }
    if estimates is None:
        return values
    lakes = Lakes(by_tile(levels("holes", "train", "test")), env.slip)
    live = by_tile(levels("live", "train", "test"))
    optimal = lakes.optimal_action_values(behaviour.gamma)
    if len(estimates) > 1:
        truths = {"error": optimal}
    else:
        own = lakes.policy_values(policy[..., :unshifted], behaviour.gamma)
        truths = {"error": optimal.max(0), "critic_error": own}
    for name, truth in truths.items():
        squares = (estimates[..., :unshifted] - truth) ** 2
        values |= train_and_test(name, squares.mean(0).mean(0, where=live))
    return values


def _outputs(behaviour: Behaviour, holes: jax.Array) -> tuple[jax.Array, jax.Array | None]:
    """The final policy, and the agent's Q or else its V, as `[action or 1, tile, level]`."""
    tiles = holes.shape[1] ** 2

    def at(tile: jax.Array) -> Any:
        observations = jax.vmap(observe, (0, None))(holes, tile)
        policy: Any = behaviour.policy(observations)
        estimates = behaviour.action_values(observations)
        if estimates is None and (value := behaviour.value(observations)) is not None:
            estimates = value[:, None]
        return policy.probabilities, estimates

    # A tile at a time, so that wide layers take no more memory than for a batch.
    return jax.tree.map(lambda leaf: jnp.moveaxis(leaf, -1, 0), jax.lax.map(at, jnp.arange(tiles)))
