"""Collecting one rollout, and keeping the tally of its episodes."""

from typing import Any

import chex
import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.agents.base import Functions
from dd_rl.backends import backend
from dd_rl.envs import Outcome
from dd_rl.experience import Transition
from dd_rl.noise import RandomBits, Stream
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.run import Run
from dd_rl.training.state import Actor, Budget

NUMBER_PERIOD = 1 << 23  # an episode's number is logged modulo this, which a float32 holds exactly


def collecting_draws(run: Run) -> dict[Stream, int]:
    """The random integers that one rollout needs, by stream."""
    stride = run.experience.stride
    return {
        Stream.ENVIRONMENT: stride * run.env.draws,
        Stream.ACTION: stride * run.env.spaces().action_draws,
        Stream.NEXT_ACTION: stride * run.experience.looks_ahead,
    }


def collect(
    run: Run, online: Functions, budget: Budget, start: jax.Array, random_bits: RandomBits, actor: Actor
) -> tuple[Actor, Transition, jax.Array]:
    """The rollout from step `start`, and the sums of the episodes that ended: `[step, env, column]`.

    A run moves only if its own step count is the clock's. So a finished run stays frozen beside its
    neighbours, and one that is ahead of them waits.
    """
    experience, length, envs = run.experience, run.experience.rollout_steps, run.experience.num_envs
    finished_at_start, loops = actor.progress.finished(budget), backend().loops
    if not experience.acts:
        steps = actor.progress.steps + ((actor.progress.steps == start) & ~finished_at_start)
        rollout = jax.tree.map(lambda field: field[None], experience.data_set(actor.memory))
        return actor._replace(progress=actor.progress._replace(steps=steps)), rollout, actor.episode[None]

    def step(actor: Actor, inputs: tuple[jax.Array, RandomBits]) -> tuple[Actor, Any]:
        now, random_bits = inputs
        progress = actor.progress
        finished = progress.finished(budget) if experience.stepwise else finished_at_start
        due = (progress.steps == now) & ~finished
        acting = actor._replace(env_state=run.env.resting(actor.env_state, ~due))
        moved, transition, terms, outcome = _act(run, online, now, random_bits, acting)
        finite = jnp.isfinite(terms).all()
        live = due & finite
        progress = progress._replace(
            steps=progress.steps + live * envs, diverged=progress.diverged | (due & ~finite)
        )
        if progress.fault is not None:
            progress = progress._replace(fault=jnp.maximum(progress.fault, live * outcome.fault.max()))
        env_state, observation, planned = select(
            live, moved, (actor.env_state, actor.observation, actor.planned)
        )
        actor = actor._replace(
            env_state=env_state,
            observation=observation,
            planned=planned,
            progress=progress,
        )
        over = outcome.ends_episode()
        if outcome.abandoned is not None:  # it is forgotten, and the next episode takes its place
            forgotten = outcome.abandoned[:, None]
            actor = actor._replace(episode=jnp.where(live & forgotten, 0, actor.episode))
            terms, over = jnp.where(forgotten, 0, terms), over & ~outcome.abandoned
        actor, episodes = _tally(actor, terms, over, live)
        # The observation stays the very array that acted, so that XLA can use that pass again for the loss.
        memory, (acted_on, *rest) = actor.memory, transition
        actor, rest, episodes, live = loops.together((actor._replace(memory={}), rest, episodes, live))
        transition = Transition(acted_on, *rest)
        return actor._replace(memory=experience.add(memory, transition, now, live)), (transition, episodes)

    by_step = {
        stream: random_bits[stream].reshape(length, envs, -1)
        for stream, count in collecting_draws(run).items()
        if count
    }
    actor, (rollout, episodes) = loops.scan(step, actor, (start + envs * jnp.arange(length), by_step))
    return actor, rollout, episodes


def _act(
    run: Run, online: Functions, now: jax.Array, random_bits: RandomBits, actor: Actor
) -> tuple[tuple[Any, ...], Transition, jax.Array, Outcome]:
    """One step of each environment.

    Returns where to go on from, the transitions, their terms `[env, (reward, 1, *statistics)]`, and outcomes.
    """
    envs, policy = run.experience.num_envs, run.agent.policy(online, actor.observation, now)
    action = policy.sample(noise.uniform(random_bits[Stream.ACTION]))
    chex.assert_shape(action, run.no_actions().shape, custom_message="the policy's actions do not fit.")
    if actor.planned is not None:
        action = jnp.where(actor.planned < 0, action, actor.planned)
    outcome, env_state, observation = Lanes(envs).map(
        run.env.step, actor.env_state, action, random_bits[Stream.ENVIRONMENT]
    )
    if outcome.abandoned is not None:  # all that is known is that the agent was here
        stays = outcome.abandoned.reshape(envs, *[1] * (observation.ndim - 1))
        outcome = outcome._replace(observation=jnp.where(stays, actor.observation, outcome.observation))
    transition = Transition(
        actor.observation, action, outcome.reward, outcome.observation, outcome.terminated, outcome.truncated
    )
    planned = None
    if actor.planned is not None:
        next_policy = run.agent.policy(online, outcome.observation, now + envs)
        next_action = next_policy.sample(noise.uniform(random_bits[Stream.NEXT_ACTION]))
        transition = transition._replace(next_action=next_action)
        planned = jnp.where(outcome.terminated | outcome.truncated, -1, next_action)
    statistics = run.statistics(online, actor.observation, action).values()
    terms = jnp.stack([outcome.recorded_reward(), jnp.ones(envs), policy.entropy(), *statistics], -1)
    return (env_state, observation, planned), transition, terms, outcome


def _tally(actor: Actor, terms: jax.Array, over: jax.Array, live: jax.Array) -> tuple[Actor, jax.Array]:
    """Add a step's terms to the sums. Also returns the sums of the episodes that ended, and zeros elsewhere.

    With several environments, short episodes end first. So there a last column numbers each episode in the
    order of the starts.
    """
    ended = live & over[:, None]
    sums = actor.episode + jnp.where(live, terms, 0)
    episodes = jnp.where(ended, sums, 0)
    interval = jnp.concatenate([episodes[:, :1], terms[:, 1:], ended, terms[:, :1]], axis=-1).sum(0)
    count, numbers = actor.progress.episodes + ended.sum(), actor.episode_numbers
    if numbers is not None:
        episodes = jnp.column_stack([episodes, numbers % NUMBER_PERIOD])
        numbers = jnp.where(ended[:, 0], numbers.max() + ended.cumsum(), numbers)
        count = numbers.min()
    actor = actor._replace(
        progress=actor.progress._replace(episodes=count),
        episode=jnp.where(ended, 0, sums),
        interval=select(live, actor.interval.plus(interval), actor.interval),
        episode_numbers=numbers,
    )
    return actor, episodes
