"""Collecting one rollout, and keeping the tally of its episodes."""

from functools import partial, reduce
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.agents.base import Functions
from dd_rl.backends.loops import Loops
from dd_rl.experience import Transition
from dd_rl.networks.products import look_up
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


class _Choice(NamedTuple):
    """What the agent does in one step of each environment."""

    action: jax.Array
    statistics: list[jax.Array]  # entropy, then the agent's and the environment's


def collect(
    run: Run,
    loops: Loops,
    online: Functions,
    budget: Budget,
    start: jax.Array,
    random_bits: RandomBits,
    actor: Actor,
) -> tuple[Actor, Transition, jax.Array]:
    """The rollout from step `start`, and the sums of the episodes that ended: `[step, env, column]`.

    A run moves only if its own step count is the clock's. So a finished run stays frozen beside its
    neighbours, and one that is ahead of them waits.
    """
    experience, length, envs = run.experience, run.experience.rollout_steps, run.experience.num_envs
    finished_at_start = actor.progress.finished(budget)
    if not experience.acts:
        steps = actor.progress.steps + ((actor.progress.steps == start) & ~finished_at_start)
        rollout = jax.tree.map(lambda field: field[None], experience.data_set(actor.memory))
        return actor._replace(progress=actor.progress._replace(steps=steps)), rollout, actor.episode[None]

    clocks = start + envs * jnp.arange(length)
    by_step = {
        stream: random_bits[stream].reshape(length, envs, -1)
        for stream, count in collecting_draws(run).items()
        if count
    }
    # Steps that are written out can share two things: the policy's arithmetic, and one write to the memory.
    sharing = loops.writes_out(length)
    chooses_ahead = sharing and run.bare_model.tabulated and envs == 1 and actor.planned is None
    adds_at_once = sharing and experience.buffer_size % experience.stride == 0
    tables = loops.once(_choose_in_every_state(run, online, clocks, by_step)) if chooses_ahead else None

    def step(actor: Actor, inputs: tuple[jax.Array, RandomBits, _Choice | None]) -> tuple[Actor, Any]:
        now, random_bits, table = inputs
        if table is None:
            choice = _choose(run, online, now, random_bits, actor.observation, actor.planned)
        else:
            choice = jax.tree.map(lambda by_state: look_up(by_state, actor.observation[0]), table)
        finished = actor.progress.finished(budget) if experience.stepwise else finished_at_start
        due = (actor.progress.steps == now) & ~finished
        moved, transition, episodes, live = _move(run, online, now, random_bits, due, choice, actor)

        # The observation stays the very array that acted, so that XLA can use that pass again for the loss.
        moved, rest, episodes, live = loops.together((moved, transition[1:], episodes, live))
        transition = Transition(actor.observation, *rest)
        memory = moved.memory if adds_at_once else experience.add(moved.memory, transition, now, live)
        return moved._replace(memory=memory), (transition, episodes, live)

    actor, (rollout, episodes, live) = loops.scan(step, actor, (clocks, by_step, tables))
    if adds_at_once:
        rows = jax.tree.map(lambda field: jax.lax.collapse(field, 0, 2), rollout)
        actor = actor._replace(memory=experience.add(actor.memory, rows, start, live.repeat(envs)))
    return actor, rollout, episodes


def _choose(
    run: Run,
    online: Functions,
    now: jax.Array,
    random_bits: RandomBits,
    observation: jax.Array,
    planned: jax.Array | None = None,
) -> _Choice:
    policy = run.agent.policy(online, observation, now)
    action = policy.sample(noise.uniform(random_bits[Stream.ACTION]))
    chex.assert_shape(action, run.no_actions().shape, custom_message="the policy's actions do not fit.")
    if planned is not None:
        action = jnp.where(planned < 0, action, planned)
    return _Choice(action, [policy.entropy(), *run.statistics(online, observation, action).values()])


def _choose_in_every_state(run: Run, online: Functions, clocks: jax.Array, by_step: RandomBits) -> _Choice:
    """`[step, state]`, for a lone environment with few states."""
    states = jnp.arange(run.env.spaces().observation.size)[:, None]
    by_state = jax.vmap(partial(_choose, run, online), (None, None, 0))
    return jax.vmap(by_state, (0, 0, None))(clocks, by_step, states)


def _move(
    run: Run,
    online: Functions,
    now: jax.Array,
    random_bits: RandomBits,
    due: jax.Array,
    choice: _Choice,
    actor: Actor,
) -> tuple[Actor, Transition, jax.Array, jax.Array]:
    """Step each environment, if the run is `due` to.

    Also returns the transitions, the sums of the episodes that ended, and whether the run did move.
    """
    envs = run.experience.num_envs
    outcome, env_state, observation = Lanes(envs).map(
        run.env.step, run.env.resting(actor.env_state, ~due), choice.action, random_bits[Stream.ENVIRONMENT]
    )
    if outcome.abandoned is not None:  # all that is known is that the agent was here
        stays = outcome.abandoned.reshape(envs, *[1] * (observation.ndim - 1))
        outcome = outcome._replace(observation=jnp.where(stays, actor.observation, outcome.observation))
    ends = outcome.terminated, outcome.truncated
    transition = Transition(actor.observation, choice.action, outcome.reward, outcome.observation, *ends)
    planned = None
    if actor.planned is not None:
        next_policy = run.agent.policy(online, outcome.observation, now + envs)
        next_action = next_policy.sample(noise.uniform(random_bits[Stream.NEXT_ACTION]))
        transition = transition._replace(next_action=next_action)
        planned = jnp.where(outcome.terminated | outcome.truncated, -1, next_action)

    columns = [outcome.recorded_reward(), jnp.ones(envs), *choice.statistics]
    finite = reduce(jnp.logical_and, map(jnp.isfinite, columns)).all()
    live, progress = due & finite, actor.progress
    progress = progress._replace(
        steps=progress.steps + live * envs, diverged=progress.diverged | (due & ~finite)
    )
    if progress.fault is not None:
        progress = progress._replace(fault=jnp.maximum(progress.fault, live * outcome.fault.max()))
    env_state, observation, planned = select(
        live, (env_state, observation, planned), (actor.env_state, actor.observation, actor.planned)
    )
    actor = actor._replace(env_state=env_state, observation=observation, planned=planned, progress=progress)

    terms, over = jnp.stack(columns, -1), outcome.ends_episode()
    if outcome.abandoned is not None:  # it is forgotten, and the next episode takes its place
        forgotten = outcome.abandoned[:, None]
        actor = actor._replace(episode=jnp.where(live & forgotten, 0, actor.episode))
        terms, over = jnp.where(forgotten, 0, terms), over & ~outcome.abandoned
    actor, episodes = _tally(actor, terms, over, live)
    return actor, transition, episodes, live


def _tally(actor: Actor, terms: jax.Array, over: jax.Array, live: jax.Array) -> tuple[Actor, jax.Array]:
    """Add a step's terms to the sums. Also returns the sums of the episodes that ended, and zeros elsewhere.

    With several environments, short episodes end first. So there a last column numbers each episode in the
    order of the starts.
    """
    ended = live & over[:, None]
    sums = actor.episode + jnp.where(live, terms, 0)
    episodes = jnp.where(ended, sums, 0)
    interval = jnp.concatenate([episodes[:, :1], terms[:, 1:], ended, terms[:, :1]], axis=-1).sum(0)
    count, numbers = actor.progress.episodes + live * over.sum(), actor.episode_numbers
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
