"""Further rounds of updates after a rollout, as in priming. They can be made a few at a time."""

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.networks.model import Params
from dd_rl.settings import MAX_STEPS, divide_up
from dd_rl.training import targets
from dd_rl.training.events import buffer_start
from dd_rl.training.iteration import after_learning
from dd_rl.training.lanes import Lanes, select
from dd_rl.training.learn import Learned, Round, fed_back, learning_draws
from dd_rl.training.run import Run
from dd_rl.training.state import State


def rounds_owed(lanes: Lanes, state: State) -> jax.Array | int:
    """The rounds that must come before the next step. Lanes that owe any owe as many."""
    progress = state.actor.progress
    if progress.rounds_left is None:
        return 0
    return -lanes.least(-jnp.where(progress.diverged, 0, progress.rounds_left))


def make_extra_rounds(run: Run, lanes: Lanes, clock: jax.Array, count: jax.Array, state: State) -> State:
    """Make `count` of the rounds that are owed before iteration `clock`."""
    actor, extra, stride, draws = state.actor, state.extra, run.experience.stride, learning_draws(run)
    assert extra is not None and actor.progress.rounds_left is not None
    left, end = actor.progress.rounds_left, clock * stride
    owing = (left > 0) & ~actor.progress.diverged
    since = buffer_start(run, end - stride)
    updates = Round(run, lanes, owing, actor.memory, extra.rollout, end, since, extra.budget_share)

    def one_round(number: jax.Array, carry: tuple[Learned, Params]) -> tuple[Learned, Params]:
        learned, copied_target = carry
        first_slot = jnp.uint32(number) * sum(draws.values())
        random_bits = noise.draw_on(run.seed, noise.Stream.EXTRA_UPDATES, end, first_slot, draws)
        learned = updates.learn(random_bits, copied_target, learned)
        if period := targets.copy_period(run):  # no steps pass, so it moves as often as it would if they did
            return learned, jax.lax.cond(
                (number + 1) % divide_up(period, stride) == 0,
                lambda: targets.after_periods(run, learned.learner, copied_target, max(1, stride // period)),
                lambda: copied_target,
            )
        return learned, copied_target

    first = lanes.least(jnp.where(owing, extra.rounds - left, MAX_STEPS))
    before = Learned(state.learner, fed_back(run, actor.memory), None), state.copied_target
    learned, copied_target = select(owing, jax.lax.fori_loop(first, first + count, one_round, before), before)
    state = state._replace(
        actor=actor._replace(memory=actor.memory | learned.feedback),
        learner=learned.learner,
        copied_target=copied_target,
        history=None if state.history is None else state.history.forgotten(owing),
    ).with_progress(rounds_left=left - owing * count)
    return after_learning(owing & (left == count), extra.rollout, state)
