"""The states on which networks are measured. They depend on the environment and the seed alone."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.agents import Agent
from dd_rl.agents.base import Functions
from dd_rl.envs import Environment, FiniteEnvironment
from dd_rl.envs.random_play import random_step, random_step_draws
from dd_rl.experience import Transition
from dd_rl.settings import divide_up

HELD_OUT_STATES = 128
SIMULATORS = 16  # that a measurement uses at once, of an environment on the host
_STRETCH = 8  # steps, of which one is a candidate
_LEAST_EPISODES = 4
_ENOUGH_STEPS = 1 << 13  # after which the next end will do, however few episodes there have been
_LONGEST_LIMIT = 1 << 17  # a longer one may stand for none


class HeldOut(NamedTuple):
    states: Any  # kept only where a measurement has to play on from them
    observations: jax.Array


class _Walk(NamedTuple):
    now: HeldOut
    sample: HeldOut
    stretches: jax.Array
    episodes: jax.Array
    over: jax.Array


def held_out(env: Environment, seed: jax.Array, with_states: bool) -> HeldOut:
    """Every live state of a finite environment. Elsewhere, an even sample of a random policy's states.

    The policy plays whole episodes, since a walk of fixed length would favour their beginnings. Reservoir
    sampling then needs no memory for more states than are kept.
    """
    if (observations := env.all_observations()) is not None:
        return HeldOut(None, jnp.asarray(observations))
    stream, draws, limit = noise.Stream.HELD_OUT, random_step_draws(env), env.time_limit()
    most_steps = _ENOUGH_STEPS + (limit if limit <= _LONGEST_LIMIT else _ENOUGH_STEPS)

    def kept(now: HeldOut) -> HeldOut:
        return now if with_states else now._replace(states=None)

    def step(carry: tuple[HeldOut, HeldOut], inputs: tuple[jax.Array, jax.Array]) -> tuple[Any, jax.Array]:
        (now, candidate), (random_bits, chosen) = carry, inputs
        _, outcome, *onward = random_step(env, now.states, now.observations, random_bits)
        candidate = jax.tree.map(partial(jnp.where, chosen), kept(now), candidate)
        return (HeldOut(*onward), candidate), outcome.ends_episode()

    def stretch(walk: _Walk) -> _Walk:
        random_bits = noise.draw(seed, walk.stretches[None] + 1, {stream: 2 + _STRETCH * draws})[stream][0]
        inputs = (
            random_bits[2:].reshape(_STRETCH, draws),
            jnp.arange(_STRETCH) == noise.below(random_bits[0], _STRETCH),
        )
        # Under `vmap`, a walk that is over goes on beside the others, and is discarded.
        now = walk.now._replace(states=env.resting(walk.now.states, walk.over))
        (now, candidate), ends = jax.lax.scan(step, (now, kept(now)), inputs)
        count, episodes = walk.stretches + 1, walk.episodes + ends.sum()
        # A slot past the end stands for a candidate that is passed over.
        slot = jnp.where(count <= HELD_OUT_STATES, walk.stretches, noise.below(random_bits[1], count))
        sample = jax.tree.map(lambda rows, row: rows.at[slot].set(row, mode="drop"), walk.sample, candidate)
        steps = count * _STRETCH
        enough = (count >= HELD_OUT_STATES) & ((episodes >= _LEAST_EPISODES) | (steps >= _ENOUGH_STEPS))
        return _Walk(now, sample, count, episodes, (enough & ends.any()) | (steps >= most_steps))

    first = HeldOut(*env.reset(noise.draw(seed, jnp.arange(1), {stream: env.draws})[stream][0]))
    empty = jax.tree.map(lambda leaf: jnp.zeros((HELD_OUT_STATES, *leaf.shape), leaf.dtype), kept(first))
    start = _Walk(first, empty, jnp.int32(0), jnp.int32(0), jnp.bool_(False))
    return jax.lax.while_loop(lambda walk: ~walk.over, stretch, start).sample


def in_batches(env: Environment, play: Callable[..., Any], *rows: Any) -> Any:
    """`play(*rows)`: a few rows at a time, if each takes a simulator."""
    if not env.on_host:
        return play(*rows)
    batches = jax.tree.map(lambda leaf: leaf.reshape(-1, SIMULATORS, *leaf.shape[1:]), rows)
    results = jax.lax.map(lambda batch: play(*batch), batches)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), results)


def held_out_step(
    env: Environment, agent: Agent, online: Functions, held: HeldOut, seed: jax.Array, step: jax.Array
) -> Transition:
    """One step of the acting policy from the held-out states, as a rollout `[1, state]` for the loss.

    Where states are few, each is tried several times. The noise is the same at every measurement.
    """
    if isinstance(env, FiniteEnvironment):
        positions = jnp.tile(held.observations, divide_up(HELD_OUT_STATES, len(held.observations)))
        held = HeldOut(jax.vmap(env.state_at)(positions), positions)
    stream, spaces = noise.Stream.HELD_OUT_STEP, env.spaces()
    counts = [env.draws, spaces.action_draws, agent.loss_draws(spaces)]
    random_bits = noise.draw(seed, jnp.arange(len(held.observations)), {stream: sum(counts)})[stream]
    env_bits, action_bits, loss_bits = jnp.split(random_bits, [counts[0], counts[0] + counts[1]], axis=1)
    action = agent.policy(online, held.observations, step).sample(noise.uniform(action_bits))
    _, later, reward, *ended = in_batches(env, jax.vmap(env.move), held.states, action, env_bits)[:5]
    rollout = Transition(held.observations, action, reward, later, *ended)
    rollout = jax.tree.map(lambda field: field[None], rollout)
    draws = noise.uniform(loss_bits)[None] if loss_bits.size else None
    return rollout._replace(noise=draws)
