"""The greedy policy's return and true value, by playing it, where they cannot be solved for."""

from typing import Any

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.probes.base import Snapshot
from dd_rl.probes.held_out import HeldOut
from dd_rl.settings import MAX_STEPS

EPISODES = 16
_NEGLIGIBLE_DISCOUNT = 1e-3
_MAX_HORIZON = 100_000
_LONGEST_LIMIT = 1_000_000  # a longer one stands for none


def evaluate(run: Snapshot, held_out: HeldOut, seed: jax.Array) -> dict[str, jax.Array]:
    """Both come from one batch of environments, each of which plays exactly one episode.

    The first `EPISODES` start afresh, and end at the time limit. The rest start from the held-out
    states and ignore the limit, as the agents' targets do, until the discount is negligible. A sum that
    has not ended after very many steps has no value, and reads NaN.
    """
    env, gamma, spaces = run.env, run.agent.gamma, run.env.spaces()
    fresh = jnp.arange(EPISODES + len(held_out.observations)) < EPISODES
    count, draws = len(fresh), env.draws + spaces.action_draws
    # Without discounting, only the time limit keeps a value finite.
    horizon = jnp.minimum(jnp.log(_NEGLIGIBLE_DISCOUNT) / jnp.log(gamma), _MAX_HORIZON)
    limit = env.time_limit()
    horizon = jnp.where(gamma < 1, horizon, limit)
    ends_at_truncation = fresh | ((gamma == 1) & (limit == MAX_STEPS))
    most_steps = max(_MAX_HORIZON, limit) if limit <= _LONGEST_LIMIT else _MAX_HORIZON

    def random_bits(time: jax.Array | int) -> jax.Array:
        slots = jnp.uint32(time) * (count * draws) + jnp.arange(count * draws, dtype=jnp.uint32)
        return noise.hashed(seed, noise.Stream.EVALUATION, run.step, slots)[0].reshape(count, draws)

    def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
        time, states, observations, going, total = carry
        env_bits, action_bits = jnp.split(random_bits(time + 1), [env.draws], axis=1)
        action = (
            run.agent.final_policy(run.networks, observations).greedy().sample(noise.uniform(action_bits))
        )
        outcome = jax.vmap(env.move)(states, action, env_bits)
        reward = outcome.reward
        if outcome.fault is not None:
            reward = jnp.where(outcome.fault > 0, jnp.nan, reward)
        total += jnp.where(going, jnp.where(fresh, 1, gamma**time) * reward, 0)
        over = jnp.where(ends_at_truncation, outcome.truncated, time + 1 >= horizon)
        return time + 1, outcome.state, outcome.observation, going & ~outcome.terminated & ~over, total

    starts = HeldOut(*jax.vmap(env.reset)(random_bits(0)[:EPISODES, : env.draws]))
    both = jax.tree.map(lambda new, kept: jnp.concatenate([new, kept]), starts, held_out)
    first = (jnp.int32(0), *both, jnp.ones(count, bool), jnp.zeros(count))
    *_, going, total = jax.lax.while_loop(lambda carry: carry[3].any() & (carry[0] < most_steps), step, first)
    total = jnp.where(going, jnp.nan, total)
    return {"eval_return": total[:EPISODES].mean(), "true_value": total[EPISODES:].mean()}
