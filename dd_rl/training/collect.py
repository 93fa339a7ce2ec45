"""Collecting one rollout, and keeping the tally of its episodes."""

from typing import Any

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.agents.base import Functions
from dd_rl.experience import FixedData, Transition
from dd_rl.noise import Stream, Words
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.run import Actor, Budget, Run

NUMBER_PERIOD = 1 << 23  # an episode's number is logged modulo this, which a float32 holds exactly


def collecting_words(run: Run) -> dict[Stream, int]:
    stride = run.experience.stride
    return {
        Stream.ENVIRONMENT: stride * run.env.words,
        Stream.ACTION: stride * run.env.spaces().action_draws,
        Stream.NEXT_ACTION: stride * run.experience.looks_ahead,
    }


def collect(
    run: Run, online: Functions, budget: Budget, start: jax.Array, words: Words, actor: Actor
) -> tuple[Actor, Transition, jax.Array]:
    """The rollout from step `start`, and the sums of the episodes that ended: `[step, env, column]`.

    With several environments, short episodes end first. So there a last column numbers each episode in the
    order of the starts.

    A run moves only if its own step count is the clock's. So a finished run stays frozen beside its
    neighbours, and one that is ahead of them waits.
    """
    length, envs = run.experience.rollout_steps, run.experience.num_envs
    finished_at_start = actor.progress.finished(budget)
    if isinstance(run.experience, FixedData):  # only the clock moves, and the data set stands for the rollout
        steps = actor.progress.steps + ((actor.progress.steps == start) & ~finished_at_start)
        rollout = jax.tree.map(lambda field: field[None], actor.memory)
        return actor._replace(progress=actor.progress._replace(steps=steps)), rollout, actor.episode[None]

    def step(actor: Actor, inputs: tuple[jax.Array, Words]) -> tuple[Actor, Any]:
        now, words = inputs
        policy = run.agent.policy(online, actor.observation, now)
        action = policy.sample(noise.uniform(words[Stream.ACTION]))
        if actor.planned is not None:
            action = jnp.where(actor.planned < 0, action, actor.planned)
        outcome, *onward = Lanes(envs).map(run.env.step, actor.env_state, action, words[Stream.ENVIRONMENT])
        transition = Transition(
            actor.observation,
            action,
            outcome.reward,
            outcome.observation,
            outcome.terminated,
            outcome.truncated,
        )
        over, planned = outcome.terminated | outcome.truncated, None
        if actor.planned is not None:
            next_policy = run.agent.policy(online, outcome.observation, now + envs)
            transition = transition._replace(
                next_action=next_policy.sample(noise.uniform(words[Stream.NEXT_ACTION]))
            )
            planned = jnp.where(over, -1, transition.next_action)
        statistics = run.statistics(online, actor.observation, action).values()
        terms = jnp.stack([outcome.reward, jnp.ones(envs), policy.entropy(), *statistics], -1)

        progress = actor.progress
        finished = progress.finished(budget) if run.experience.stepwise else finished_at_start
        due, finite = (progress.steps == now) & ~finished, jnp.isfinite(terms).all()
        live = due & finite
        ended = live & over[:, None]
        sums = actor.episode + jnp.where(live, terms, 0)
        episodes = jnp.where(ended, sums, 0)
        interval = jnp.concatenate([episodes[:, :1], terms[:, 1:], ended, terms[:, :1]], axis=-1).sum(0)
        progress = progress._replace(
            steps=progress.steps + live * envs,
            episodes=progress.episodes + ended.sum(),
            diverged=progress.diverged | (due & ~finite),
        )
        if progress.fault is not None:
            progress = progress._replace(fault=jnp.maximum(progress.fault, live * outcome.fault.max()))
        numbers = actor.episode_numbers
        if numbers is not None:
            episodes = jnp.column_stack([episodes, numbers % NUMBER_PERIOD])
            numbers = jnp.where(ended[:, 0], numbers.max() + ended.cumsum(), numbers)
            progress = progress._replace(episodes=numbers.min())
        onward = select(live, [*onward, planned], [actor.env_state, actor.observation, actor.planned])
        actor = Actor._make(
            [
                *onward,
                run.experience.remember(actor.memory, transition, now, live),
                progress,
                jnp.where(ended, 0, sums),
                select(live, actor.interval.plus(interval), actor.interval),
                numbers,
            ]
        )
        return actor, (transition, episodes)

    step_words = {
        stream: words[stream].reshape(length, envs, -1)
        for stream, count in collecting_words(run).items()
        if count
    }
    actor, (rollout, episodes) = jax.lax.scan(step, actor, (start + envs * jnp.arange(length), step_words))
    return actor, rollout, episodes
