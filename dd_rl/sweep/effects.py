"""Settings that are valid, but that the rest of a run's setup leaves with no effect."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from dd_rl import agents
from dd_rl.agents import DQN, PPO, SAC, TD3
from dd_rl.envs import Roulette
from dd_rl.errors import InputError
from dd_rl.experience import Replay
from dd_rl.identity import identity
from dd_rl.interventions import Chain
from dd_rl.networks import Network
from dd_rl.settings import Settings, squash
from dd_rl.spaces import Box
from dd_rl.sweep.fields import SweepFields
from dd_rl.sweep.setup import Setup


def refuse_idle_axes(sweep: SweepFields, setups: Sequence[Setup]) -> None:
    """Refuse a grid axis or a variant that changes no run, since its labels would tell of a difference.

    Args:
        sweep: As it was written.
        setups: Its cells, from `expand`.
    """
    for key, values in sweep.grid.items():
        if len(values) > 1 and (reason := _why_idle(key, setups)):
            raise InputError(f"grid.{key}: has no effect, since {reason}; remove it")
    per_variant = len(setups) // (len(sweep.agents) * len(sweep.envs) * max(1, len(sweep.variant)))
    for index, variant in enumerate(sweep.variant):
        starts = range(index * per_variant, len(setups), per_variant * len(sweep.variant))
        own = [setup for start in starts for setup in setups[start : start + per_variant]]
        reasons = {key: _why_idle(key, own) for key in variant.changes()}
        if reasons and all(reasons.values()):
            key = next(iter(reasons))
            if any(_is_changed(key, setup) for setup in own):
                raise InputError(
                    f"{key}: has no effect in the variant {variant.label!r}, since {reasons[key]}; remove it"
                )


def remarks(sweep: SweepFields, setups: Sequence[Setup]) -> Iterator[str]:
    """A note on each setting that differs from its default, and has no effect on any run.

    Args:
        sweep: As it was written.
        setups: Its cells, from `expand`.
    """
    for key in dict.fromkeys(key for setup in setups for key, _ in _idle(setup)):
        having = [setup for setup in setups if _is_changed(key, setup)]
        if reason := _why_idle(key, having):
            yield f"Note: {key} has no effect, since {reason}."
    if not any(agent.is_neural for agent in sweep.agents):
        for table in ("network", "optimizer", "interventions"):
            if table in sweep.model_fields_set and getattr(sweep, table):
                yield f"Note: {table} has no effect, since the agents are tabular."
    for setup in setups:
        replay = setup.experience
        if isinstance(replay, Replay) and replay.warmup_steps > setup.most_steps and not setup.interventions:
            yield f"Note: {setup.agent.title()} never learns, since its warm-up outlasts the budget."
            break


def _why_idle(key: str, setups: Iterable[Setup]) -> str | None:
    """The reason, if the setting is idle in each of the setups that have it."""
    reason = None
    for setup in (setup for setup in setups if _owners(key, setup)):
        reason = next((why for idle, why in _idle(setup) if squash(idle) == squash(key)), None)
        if reason is None:
            return None
    return reason


def _owners(key: str, setup: Setup) -> Sequence[tuple[Settings, str]]:
    """The setup's tables that have this setting, each with its usual spelling."""
    table, _, typed = key.partition(".")
    parts = setup.interventions if table == "interventions" else [getattr(setup, table)]
    if table == "network" and "." in typed:
        side, _, typed = typed.partition(".")
        parts = [setup.network.sides().get(squash(side))]
    return [(part, name) for part in parts if part for name, _ in part if squash(name) == squash(typed)]


def _is_changed(key: str, setup: Setup) -> bool:
    table = key.partition(".")[0]
    for part, name in _owners(key, setup):
        field = type(part).model_fields.get(name)
        if field is None:  # an argument of the user's choosing, which is there only if it was given
            return True
        default = setup.agent.table_defaults.get(table, {}).get(name, field.default)
        if identity(getattr(part, name)) != identity(default):
            return True
    return False


def _idle(setup: Setup) -> Iterator[tuple[str, str]]:
    """Each dotted key that has no effect on this setup, and why."""
    yield from _idle_in_network(setup)
    optimizer = setup.optimizer
    if optimizer.eps is not None and not optimizer.takes("eps"):
        yield "optimizer.eps", f"{optimizer.title()} has no ε"
    if optimizer.name in ("sgd", "rmsprop") and dict(optimizer).get("momentum") is None:
        yield "optimizer.nesterov", "optimizer.momentum is not set"
    if not optimizer.follows_rate():
        for key in ("optimizer.schedule", "agent.anneal_learning_rate"):
            yield key, f"{optimizer.title()} reads the learning rate only at the start"
    windows = [each for each, _ in _owners("interventions.window", setup)] if setup.interventions else []
    if windows and all(type(each) is Chain and each.coefficient is not None for each in windows):
        yield "interventions.window", "CHAIN's coefficient is fixed"
    if type(setup.agent) in agents.BUILT_IN.values():  # a subclass may find other uses for a setting
        yield from ((f"agent.{name}", why) for names, why in _idle_in_agent(setup) for name in names.split())
        if type(setup.env) is Roulette and setup.agent.is_neural:
            yield "env.synchronous", "only tabular agents can try every action at once"


def _idle_in_network(setup: Setup) -> Iterator[tuple[str, str]]:
    main, sides = setup.network, setup.network.sides()
    for side, own in sides.items():
        yield from ((f"network.{side}.{name}", why) for name, why in _idle_layers(own).items())
    followers = [(own, own.given()) for own in sides.values()]
    if not sides or None in map((known := setup.architecture()).side_of, known.neural()):
        followers.append((main, {}))
    elif all(own.name == main.name for own in sides.values()):
        for name in set.intersection(*(set(given) for _, given in followers)):
            setters = "both sides set their" if len(sides) > 1 else f"network.{next(iter(sides))} sets its"
            yield f"network.{name}", f"{setters} own"
    for name, why in _idle_layers(main).items():
        if all(name in given or name in _idle_layers(own) for own, given in followers):
            yield f"network.{name}", why


def _idle_layers(network: Network) -> dict[str, str]:
    """Why each of a built-in network's settings has no effect, for those that have none."""
    if network.module is not None or network.channels:
        return {}
    idle = dict.fromkeys(("kernel_size", "stride"), "the network has no convolutions")
    if not network.hidden:
        idle |= dict.fromkeys(("activation", "layer_norm"), "the network has no hidden layers")
    if network.name == "residual":
        idle["layer_norm"] = "residual blocks are always normalised"
    return idle


def _idle_in_agent(setup: Setup) -> Iterator[tuple[str, str]]:
    agent, data = setup.agent, setup.data
    if data:
        yield "buffer_size update_every replay_ratio num_envs", "fixed data takes the place of replay"
        yield "warmup_steps epsilon_start epsilon_end epsilon_steps", "an agent never acts on fixed data"
        if data.full_batch:
            yield "batch_size", "data.full_batch is set"
        if data.targets == "exact" and isinstance(agent, DQN | SAC | TD3):
            yield "target_every tau", "exact targets need no target network"
    if isinstance(agent, DQN) and agent.epsilon_steps == 0:
        yield "epsilon_start", "epsilon_steps is 0"
    if isinstance(agent, DQN) and agent.priority_exponent == 0:
        yield "importance_exponent", "priority_exponent is 0"
    if agent.is_neural:
        observation = setup.env.spaces().observation
        if not isinstance(observation, Box) or setup.size.cost.convolves:
            yield "normalize_observations", "it applies only to observations that are vectors"
    if isinstance(agent, PPO):
        if agent.rollout_steps == 1:
            yield "gae_lambda", "a rollout has one step"
        if agent.rollout_steps * agent.num_envs == agent.minibatches:
            yield "normalize_advantages", "a minibatch has one row"
