"""The greedy policy's return and true value, by playing it, where they cannot be solved for."""

import math
from typing import Any

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.backends import backend
from dd_rl.backends.loops import expected
from dd_rl.envs.random_play import random_action
from dd_rl.probes.base import Snapshot
from dd_rl.probes.held_out import HeldOut, in_batches
from dd_rl.settings import MAX_STEPS

EPISODES = 16
_NEGLIGIBLE_DISCOUNT = 1e-3
_MAX_HORIZON = 100_000
_LONGEST_LIMIT = 1_000_000  # a longer one stands for none
_BLOCK = 20  # steps
_USUAL_LIMIT = 1000  # for counting a program's work, where the time limit is longer


def evaluate(run: Snapshot, held_out: HeldOut, seed: jax.Array) -> dict[str, jax.Array]:
    """All come from one batch of environments, each of which plays exactly one episode.

    The first `EPISODES` start afresh, and end at the time limit. The next start from the held-out
    states and ignore the limit, as the agents' targets do, until the discount is negligible. A sum that
    has not ended after very many steps has no value, and reads NaN. Any last `EPISODES` are like the first,
    on held-out levels.
    """
    env, gamma, spaces = run.env, run.agent.gamma, run.env.spaces()
    tests = EPISODES + len(held_out.observations)  # the number of the first of those
    count, draws = tests + EPISODES * env.samples_test_levels(), env.draws + spaces.action_draws
    if epsilon := env.evaluation_epsilon():
        draws += 1
    # Without discounting, only the time limit keeps a value finite.
    horizon = jnp.minimum(jnp.log(_NEGLIGIBLE_DISCOUNT) / jnp.log(gamma), _MAX_HORIZON)
    limit = env.time_limit()
    horizon = jnp.where(gamma < 1, horizon, limit)
    most_steps = max(_MAX_HORIZON, limit) if limit <= _LONGEST_LIMIT else _MAX_HORIZON
    # An accelerator waits for the host at each test of whether all have ended. Steps after that add nothing.
    block = math.gcd(_BLOCK, most_steps) if backend().loops.blocks and not env.on_host else 1

    def random_bits(time: jax.Array | int, numbers: jax.Array) -> jax.Array:
        slots = (jnp.uint32(time) * count + numbers[:, None]) * draws + jnp.arange(draws, dtype=jnp.uint32)
        return noise.hashed(seed, noise.Stream.EVALUATION, run.step, slots)[0]

    def play(numbers: jax.Array, starts: HeldOut) -> jax.Array:
        fresh = (numbers < EPISODES) | (numbers >= tests)
        ends_at_truncation = fresh | ((gamma == 1) & (limit == MAX_STEPS))

        def step(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            time, states, observations, going, total = carry
            env_bits, action_bits = jnp.split(random_bits(time + 1, numbers), [env.draws], axis=1)
            policy = run.agent.final_policy(run.networks, observations)
            action = policy.greedy().sample(noise.uniform(action_bits[:, : spaces.action_draws]))
            if epsilon:
                explores = fresh & (noise.uniform(action_bits[:, -1]) < epsilon)
                at_random = random_action(spaces, observations, action_bits[:, :-1])
                action = jax.vmap(jnp.where)(explores, at_random, action)
            outcome = jax.vmap(env.move)(env.resting(states, ~going), action, env_bits)
            # A return is the game's own, and a value is of what the agent learns from.
            reward = jnp.where(fresh, outcome.recorded_reward(), gamma**time * outcome.reward)
            if outcome.fault is not None:
                reward = jnp.where(outcome.fault > 0, jnp.nan, reward)
            total += jnp.where(going, reward, 0)
            over = jnp.where(ends_at_truncation, outcome.truncated, time + 1 >= horizon)
            over |= jnp.where(fresh, outcome.ends_game(), outcome.terminated)
            return time + 1, outcome.state, outcome.observation, going & ~over, total

        def steps(carry: tuple[Any, ...]) -> tuple[Any, ...]:
            return jax.lax.fori_loop(0, block, lambda _, now: step(now), carry)

        def goes_on(carry: tuple[Any, ...]) -> jax.Array:
            return carry[3].any() & (carry[0] < most_steps)

        first = (jnp.int32(0), *starts, jnp.ones(len(numbers), bool), jnp.zeros(len(numbers)))
        with expected(min(limit, _USUAL_LIMIT) / block):
            *_, going, total = jax.lax.while_loop(goes_on, step if block == 1 else steps, first)
        return jnp.where(going, jnp.nan, total)

    numbers = jnp.arange(count, dtype=jnp.uint32)
    start_bits = random_bits(0, numbers)[:, : env.draws]
    parts = [HeldOut(*jax.vmap(env.reset)(start_bits[:EPISODES])), held_out]
    if count > tests:
        parts.append(HeldOut(*jax.vmap(env.test_reset)(start_bits[tests:])))
    total = in_batches(env, play, numbers, jax.tree.map(lambda *rows: jnp.concatenate(rows), *parts))
    values = {"eval_return": total[:EPISODES].mean(), "true_value": total[EPISODES:tests].mean()}
    if count > tests:
        train, test = values["eval_return"], total[tests:].mean()
        values |= {"train_return": train, "test_return": test, "generalization_gap": train - test}
    return values
