"""A run's state before its first step."""

import jax
import jax.numpy as jnp

from dd_rl import noise
from dd_rl.errors import InputError
from dd_rl.experience import Transition
from dd_rl.networks.normalizer import Normalizer
from dd_rl.probes.held_out import held_out
from dd_rl.spaces import Box
from dd_rl.training import targets
from dd_rl.training.history import History
from dd_rl.training.run import Run
from dd_rl.training.state import Actor, Extra, Learner, Progress, State, Total


def initial_state(run: Run, logs_episodes: bool = False) -> State:
    """
    Args:
        run: The run.
        logs_episodes: Whether each episode is recorded, and so needs a number.
    """
    setup, experience, envs = run.setup, run.experience, run.experience.num_envs
    stream, zero, false = noise.Stream.RESET, jnp.int32(0), jnp.bool_(False)
    random_bits = noise.draw(run.seed, jnp.arange(envs), {stream: run.env.draws})[stream]
    env_state, observation = jax.vmap(run.env.reset)(random_bits)
    learner = _initial_learner(run)

    rollout = run.no_rollout(observation)
    example = jax.tree.map(lambda field: field[0, 0], rollout)
    memory, fault = experience.init(example, run.env, run.seed, run.agent.gamma)
    if fault is None and run.env.faults():
        fault = zero
    extra = None if run.extra_rounds(zero) is None else _no_extra(run, learner, rollout)
    columns = 2 + len(run.statistic_names(learner, observation))
    actor = Actor(
        env_state=env_state,
        observation=observation,
        planned=jnp.full(envs, -1, jnp.int32) if experience.looks_ahead else None,
        memory=memory,
        progress=Progress(zero, zero, false, None if extra is None else zero, fault),
        episode=jnp.zeros((envs, columns)),
        interval=Total.zeros(columns + 2),
        episode_numbers=jnp.arange(envs) if logs_episodes and envs > 1 else None,
    )
    plays_on = setup.evaluate or any(probe.uses_loss for probe in setup.probes)
    return State(
        actor=actor,
        learner=learner,
        copied_target=targets.first_copied(run, learner),
        held_out=held_out(run.env, run.seed, with_states=plays_on),
        measured=zero,
        history=History.empty(setup, run.measured_view(learner)) if setup.lags else None,
        extra=extra,
    )


def _initial_learner(run: Run) -> Learner:
    agent, interventions, objectives = run.agent, run.setup.interventions, run.agent.objectives()
    params, target, space = (
        run.bare_model.initial_params(run.seed),
        agent.target(),
        run.env.spaces().observation,
    )
    optimizer = {}
    for name, objective in objectives.items():
        for unknown in set(objective.networks or ()) - params.keys():
            raise InputError(f"{agent.kind()}'s objective {name!r} trains {unknown!r}, which `heads` lacks")
        own = run.trained_by(objective, params)
        for borrower, head in run.bare_model.neural().items():
            if borrower in own and head.trains_trunk and head.trunk_of not in (None, *own):
                raise InputError(
                    f"{agent.kind()}'s objective {name!r} trains {borrower!r} but not {head.trunk_of!r}, "
                    "whose trunk it uses; add that, or set trains_trunk=False"
                )
        optimizer[name] = run.optimizer(own, jnp.float32(0)).init(run.for_optimizer(own))
    is_scaled = agent.normalizes_observations() and not run.setup.size.cost.convolves
    periods = [1 if target is None else target.delay, *(each.every for each in objectives.values())]
    return Learner(
        params=params,
        optimizer=optimizer,
        averaged_target=targets.first_averaged(run, params),
        normalizer=Normalizer.identity(space.shape) if is_scaled and isinstance(space, Box) else None,
        loss=Total.zeros(2),
        previous=run.bare_model.view(params) if any(each.looks_back for each in interventions) else None,
        memories=tuple(each.memory_from(params) for each in interventions),
        updates=jnp.int32(0) if max(periods) > 1 else None,
        agent_memory=agent.initial_memory(),
    )


def _no_extra(run: Run, learner: Learner, rollout: Transition) -> Extra:
    shapes = jax.eval_shape(lambda: run.agent.extras(run.networks(learner), rollout))
    return Extra(rollout._replace(extras=jax.tree.map(jnp.zeros_like, shapes)), jnp.float32(0), jnp.int32(0))
