"""The states on which networks are measured. They depend on the environment and the seed alone."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.agents import Agent
from dd_rl.agents.base import Functions
from dd_rl.distributions import random_action
from dd_rl.envs import Environment, FiniteEnvironment
from dd_rl.experience import Transition
from dd_rl.settings import divide_up

HELD_OUT_STATES = 128
_SPACING = 8  # steps between the states that are kept, so that they span several episodes


class HeldOut(NamedTuple):
    states: Any  # kept only where a measurement has to play on from them
    observations: jax.Array


def held_out(env: Environment, seed: jax.Array, with_states: bool) -> HeldOut:
    """Every live state of a finite environment. Elsewhere, states met by a uniform random policy."""
    if isinstance(env, FiniteEnvironment):
        return HeldOut(None, jnp.asarray(env.mdp().live_states))
    stream, spaces = noise.Stream.HELD_OUT, env.spaces()
    clocks = jnp.arange(1 + HELD_OUT_STATES * _SPACING)
    words = noise.draw(seed, clocks, {stream: env.words + spaces.action_draws})[stream]

    def step(now: HeldOut, words: jax.Array) -> tuple[HeldOut, None]:
        action = random_action(spaces, noise.uniform(words[env.words :]))
        return HeldOut(*env.step(now.states, action, words[: env.words])[1:]), None

    def walk(now: HeldOut, words: jax.Array) -> tuple[HeldOut, HeldOut]:
        return jax.lax.scan(step, now, words)[0], now if with_states else now._replace(states=None)

    first = HeldOut(*env.reset(words[0, : env.words]))
    return jax.lax.scan(walk, first, words[1:].reshape(HELD_OUT_STATES, _SPACING, -1))[1]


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
    counts = [env.words, spaces.action_draws, agent.loss_draws(spaces)]
    words = noise.draw(seed, jnp.arange(len(held.observations)), {stream: sum(counts)})[stream]
    env_words, action_words, loss_words = jnp.split(words, [counts[0], counts[0] + counts[1]], axis=1)
    action = agent.policy(online, held.observations, step).sample(noise.uniform(action_words))
    _, later, reward, *ended = jax.vmap(env.move)(held.states, action, env_words)
    rollout = Transition(held.observations, action, reward, later, *ended)
    rollout = jax.tree.map(lambda field: field[None], rollout)
    draws = noise.uniform(loss_words)[None] if loss_words.size else None
    return rollout._replace(extras=agent.extras(online, rollout), noise=draws)
