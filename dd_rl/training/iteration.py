"""One iteration of one run: collect a rollout with the current policy, then learn from it."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from dd_rl.agents.base import Functions
from dd_rl.backends.loops import Loops, expected
from dd_rl.experience import Transition
from dd_rl.noise import RandomBits, Stream
from dd_rl.training.collect import collect, collecting_draws
from dd_rl.training.events import buffer_start
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.learn import Learned, Round, fed_back, learning_draws
from dd_rl.training.run import Run
from dd_rl.training.state import Budget, Extra, State
from dd_rl.training.update import Viewed


def iteration_draws(run: Run) -> dict[Stream, int]:
    """The random integers that one iteration needs, by stream."""
    return collecting_draws(run) | learning_draws(run)


def is_ready(run: Run, start: jax.Array) -> jax.Array | None:
    """Whether the warm-up is over after the rollout from step `start`. None if there is no warm-up."""
    end, since = start + run.experience.stride, buffer_start(run, start)
    return run.experience.ready(end if since is None else end - since)


def is_ordinary(run: Run, clock: jax.Array) -> jax.Array:
    """Whether iteration number `clock` makes the usual updates: it is no warm-up, and has no extra rounds."""
    start, ordinary = clock * run.experience.stride, jnp.bool_(True)
    if (ready := is_ready(run, start)) is not None:
        ordinary &= ready
    if (rounds := run.extra_rounds(start + run.experience.stride)) is not None:
        ordinary &= rounds == 0
    return ordinary


def iterate(
    run: Run,
    lanes: Lanes,
    loops: Loops,
    budget: Budget,
    clock: jax.Array,
    random_bits: RandomBits,
    state: State,
    in_block: bool = False,
) -> tuple[State, jax.Array]:
    """Make one iteration. Returns the new state, and the sums of the episodes that ended.

    Args:
        run: The run.
        lanes: The runs that advance with it.
        loops: The form of the rollout's loop.
        budget: Where the run stops.
        clock: The iteration's number.
        random_bits: As many as `iteration_draws` asks for.
        state: The run's.
        in_block: Whether it is part of a block. It then `is_ordinary`, but all lanes may have finished.
    """
    start = clock * run.experience.stride
    end = start + run.experience.stride
    before = state.actor.progress
    budget_share = jnp.maximum(before.steps / budget.steps, before.episodes / budget.episodes)

    # Act. A lone update uses this view again, so a tabulated network runs once in an iteration.
    viewed = Viewed.of(run, state.learner)
    online = run.model(state.learner).functions(viewed.view)
    actor, rollout, episodes = collect(run, loops, online, budget, start, random_bits, state.actor)
    completed = (before.steps < end) & (actor.progress.steps == end)
    state, rollout = _prepare(run, online, start, completed, rollout, state._replace(actor=actor))

    # Learn.
    updates = Round(run, lanes, completed, actor.memory, rollout, end, buffer_start(run, start), budget_share)

    def learn(old: Learned) -> Learned:
        new = updates.learn(random_bits, state.copied_target, old, viewed)
        keep = select if in_block else lanes.keep
        return new._replace(learner=keep(completed, new.learner, old.learner))

    ready = None if in_block else is_ready(run, start)
    state = _learn_if(run, None if ready is None else lanes.any(completed & ready), learn, state)

    # Leave any extra rounds of updates to the loop, which can stop between them.
    if not in_block and (rounds := run.extra_rounds(end)) is not None:
        rounds = jnp.where(completed, rounds, 0)
        extra = select(rounds > 0, Extra(rollout, budget_share, rounds), state.extra)
        state = state._replace(extra=extra).with_progress(rounds_left=rounds)
        completed &= rounds == 0
    return after_learning(completed, rollout, state), episodes


def _prepare(
    run: Run, online: Functions, start: jax.Array, completed: jax.Array, rollout: Transition, state: State
) -> tuple[State, Transition]:
    """The rollout as the agent learns from it: with its rewards scaled, say, and with its advantages."""
    experience, learner = run.experience, state.learner
    if experience.stepwise and experience.rollout_steps > 1 and learner.normalizer is not None:
        # A run whose budget was raised took this rollout's first steps before it stopped.
        rows = (start + jnp.arange(experience.stride)) % experience.buffer_size
        taken = experience.recall(state.actor.memory, rollout, rows).observation
        rollout = rollout._replace(observation=taken.reshape(rollout.observation.shape))
    rollout, agent_memory = run.agent.preprocess(rollout, learner.agent_memory)
    learner = learner._replace(agent_memory=select(completed, agent_memory, learner.agent_memory))
    return state._replace(learner=learner), rollout._replace(extras=run.agent.extras(online, rollout))


def _learn_if(run: Run, due: jax.Array | None, learn: Callable[[Learned], Learned], state: State) -> State:
    """Apply `learn` to the parts of the state that updates change, if `due` is true or None."""
    # A lone update is noted in the history between segments, where a branch does not slow every step.
    history = state.history if run.experience.updates > 1 else None
    old = Learned(state.learner, fed_back(run, state.actor.memory), history)
    if due is None:
        new = learn(old)  # with no branch in between, XLA reuses the acting pass for the loss
    elif old.feedback:
        with expected(1):  # a loop of one turn or none, since a branch would copy all the priorities
            new = jax.lax.fori_loop(0, due.astype(jnp.int32), lambda _, now: learn(now), old)
    else:
        with expected(1):
            new = jax.lax.cond(due, lambda: learn(old), lambda: old)
    return state._replace(
        actor=state.actor._replace(memory=state.actor.memory | new.feedback),
        learner=new.learner,
        history=state.history if new.history is None else new.history,
    )


def after_learning(done: jax.Array, rollout: Transition, state: State) -> State:
    """Close an iteration. `done` says whether the run has made all of its updates for this rollout."""
    learner = state.learner
    if learner.normalizer is not None:
        # Only now, so that the rollout was learned from under the scaling that it was collected with.
        normalizer = select(done, learner.normalizer.including(rollout.observation), learner.normalizer)
        state = state._replace(learner=learner._replace(normalizer=normalizer))
    return state.with_progress(diverged=state.actor.progress.diverged | ~jnp.isfinite(learner.loss.value[0]))
