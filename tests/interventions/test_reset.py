import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

import dd_rl
from dd_rl.training.events import intervene
from dd_rl.training.lanes import Lanes
from dd_rl.training.state import Budget
from tests.helpers import (
    NEURAL_AGENTS,
    QUICK_AGENTS,
    assert_close,
    assert_same_params,
    one_run,
    playing,
    policy_of,
    title,
)

A2C, ROLLOUTS, DQN, _, PPO, SAC = QUICK_AGENTS[:6]
EVERY = 48


def before_and_after(agent, intervention, **settings):
    """A run of two hidden layers, padded to three, in which training has changed every number."""
    grid = {"network.hidden": [[4, 5], [6, 3, 7]]}
    run, state = one_run(**{**playing(agent), **settings}, grid=grid, interventions=[intervention, "chain"])

    @jax.jit
    def both():
        aged = jax.tree.map(lambda leaf: leaf + jnp.ones_like(leaf), state)
        learner = aged.learner._replace(params=run.bare_model.without_padding(aged.learner.params))
        actor = aged.actor._replace(progress=state.actor.progress._replace(steps=jnp.int32(EVERY)))
        aged = aged._replace(actor=actor, learner=learner)
        later = intervene(run, Lanes(1), Budget(1000, 1000), jnp.int32(EVERY), aged, EVERY)
        return aged, later, run.bare_model.view(later.learner.params)

    return run, state, *jax.device_get(both())


def same(first, second):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, first, second)))


def copied(state):
    return {name: view["params"] for name, view in state.copied_target.items()}


def layers(names, own):
    return {(name, layer) for name in names for layer in own}


TRUE_LAYERS, CRITICS = ["hidden_0", "hidden_1", "output"], ["critic_1", "critic_2"]
CASES = {
    "dqn": (DQN, {"layers": 2}, layers(["q"], TRUE_LAYERS[1:])),
    "a2c": (A2C, {"layers": 1}, layers(["actor_critic"], ["output"])),
    "sac's critic": (SAC, {"layers": 2, "networks": "critic"}, layers(CRITICS, TRUE_LAYERS[1:])),
    "sac's actor": (SAC, {"layers": 7, "networks": "actor"}, layers(["actor"], TRUE_LAYERS)),
    "sac": (SAC, {}, layers(["actor", *CRITICS], TRUE_LAYERS) | {("log_temperature", "values")}),
    "ppo": (PPO, {"layers": 1, "networks": "actor"}, {("actor", "output"), ("log_std", "values")}),
}


@pytest.mark.parametrize(("agent", "settings", "chosen"), CASES.values(), ids=CASES)
def test_a_reset_changes_exactly_its_layers_their_optimiser_the_target_and_the_anchor(
    agent, settings, chosen
):
    env = {"env": {"name": "Pendulum-v1"}} if agent is PPO else {}
    _, first, before, after, view = before_and_after(agent, dd_rl.Reset(every=EVERY, **settings), **env)
    old, new = before.learner, after.learner
    for name, own in old.params.items():
        for layer in own.keys() - {"hidden_2"}:
            is_chosen = (name, layer) in chosen
            assert same(new.params[name][layer], own[layer]) != is_chosen
            expected = first.learner.optimizer if is_chosen else old.optimizer
            assert same(new.optimizer["all"][-1][name][layer], expected["all"][-1][name][layer])
            for was, now in [(old.averaged_target, new.averaged_target), (copied(before), copied(after))]:
                if name in was:
                    assert same(now[name][layer], (new.params if is_chosen else was)[name][layer])
        assert same(new.previous[name], view[name] if name in dict(chosen) else old.previous[name])
    assert same((after.actor, after.held_out, new.memories), (before.actor, before.held_out, old.memories))

    for path, array in flatten_dict(new.params).items():
        start = flatten_dict(first.learner.params)[path]
        if path[:2] in chosen or path[1] == "hidden_2":
            np.testing.assert_array_equal(array == 0, start == 0)  # padding
            assert not np.any((array == start) & (start != 0))
        if path[:2] in chosen and path[1] == "output":
            assert np.abs(array).max() <= 5**-0.5  # the true fan-in


def test_shrink_and_perturb_and_keeping_the_optimiser():
    reset = dd_rl.Reset(every=EVERY, shrink=0.8, keep_optimizer=True)
    run, _, before, after, _ = before_and_after(DQN, reset)
    fresh = jax.jit(run.bare_model.initial_params)(run.seed, EVERY)
    for old, new, drawn in zip(
        *map(jax.tree.leaves, (before.learner.params, after.learner.params, fresh)), strict=True
    ):
        np.testing.assert_allclose(new, 0.8 * old + 0.2 * drawn, atol=1e-6)
    assert same(after.learner.optimizer, before.learner.optimizer)


def test_a_handover_keeps_only_the_buffer():
    run, first, before, after, _ = before_and_after(SAC, dd_rl.Handover(at=EVERY))
    assert same(after.learner.params, jax.jit(run.bare_model.initial_params)(run.seed, EVERY))
    assert same(after.learner.optimizer, first.learner.optimizer)
    assert same(after.actor.memory, before.actor.memory)


@pytest.mark.parametrize(
    ("intervention", "steps"),
    [
        ({"name": "reset", "every": 40}, [45, 90, 120, 165, 210]),  # and not at 240, where the run ends
        ({"name": "reset", "every": 40, "until": 130}, [45, 90, 120]),
        ({"name": "handover", "at": 50}, [60]),
    ],
    ids=str,
)
def test_events_come_at_the_first_rollout_s_end_from_each_multiple(train, intervention, steps):
    still = {**ROLLOUTS, "learning_rate": 1e-30}
    values = train(agent=still, interventions=intervention, steps=240, probe_every=15, seeds=3).mean_value
    for seed in range(3):
        changed = np.diff(values.sel(seed=seed).squeeze()) != 0
        assert values.step[:-1][changed].values.tolist() == steps


def test_a_cleared_buffer_warms_up_again_and_gives_only_newer_rows(train):
    reset = dd_rl.Reset(every=50, clear_buffer=True)
    loss = train(agent=DQN, interventions=reset, steps=130, probe_every=10).loss.squeeze()
    assert loss.step[loss.isnull()].values.tolist() == [10, 20, 60, 70, 110, 120]

    replay, words = (
        dd_rl.Replay(batch_size=1, buffer_size=10, warmup_steps=0),
        jnp.arange(99, dtype=jnp.uint32),
    )
    for steps in range(18, 40):
        live = {step % 10 for step in range(17, steps)}
        assert set(replay.any_rows(words, steps, since=17).tolist()) == live


class Returning(dd_rl.Intervention):
    """Hands back the output layers, doubled or as they are."""

    factor: float = 1.0
    renew: bool = False

    def period(self):
        return 16

    def act(self, run):
        outputs = {name: {"output": own["output"]} for name, own in run.params.items() if "output" in own}
        return dd_rl.Change(
            jax.tree.map(lambda array: self.factor * array, outputs), renew_targets=self.renew
        )


@pytest.mark.parametrize("renew", [False, True])
def test_targets_follow_the_returned_layers_only_if_asked(renew):
    run, _, before, after, _ = before_and_after(DQN, Returning(factor=2.0, renew=renew))
    target, doubled = copied(before)["q"], after.learner.params["q"]["output"]
    assert same(doubled, jax.tree.map(lambda array: 2 * array, before.learner.params["q"]["output"]))
    assert same(copied(after)["q"], target | {"output": doubled} if renew else target)
    table = run.bare_model.view(copied(after))["q"] if renew else before.copied_target["q"]
    np.testing.assert_allclose(after.copied_target["q"]["values"], table["values"], rtol=1e-5)


@pytest.mark.parametrize("agent", [each for each in NEURAL_AGENTS if each is not A2C], ids=title)
def test_interventions_that_change_nothing_give_the_plain_run(train, agent):
    idle = [Returning(), dd_rl.Reset(every=24, shrink=1.0, keep_optimizer=True)]
    probes = [dd_rl.Churn(lags=[5])] if agent is DQN else []
    results = train(
        **playing(agent), steps=160, probe_every=40, probes=probes, grid={"interventions": [[], idle]}
    )
    assert_close(*(results.isel(interventions=index, drop=True) for index in range(2)))
    assert_same_params(
        *(policy_of(results, interventions=each).params for each in results.interventions.values)
    )


class Silence(dd_rl.Intervention):
    """A user's own: sets every parameter to 1, padding and all, and then pulls them towards zero."""

    strength: float = 0.5

    def period(self):
        return 10

    def act(self, run):
        return dd_rl.Change(jax.tree.map(jnp.ones_like, run.params))

    def penalty(self, update, memory):
        squares = sum(jnp.sum(array**2) for array in jax.tree.leaves(update.params))
        # Zero, with a gradient that is NaN in a layer of nothing but padding.
        squares += 0 * sum(jnp.linalg.norm(array) for array in jax.tree.leaves(update.params))
        return 1e9 * self.strength * squares, memory


@pytest.mark.parametrize("agent", [A2C, {**DQN, "update_every": 1, "warmup_steps": 0}], ids=title)
def test_a_user_s_intervention_needs_no_help_from_the_agent(train, agent):
    results = train(
        "padded",
        agent={**agent, "learning_rate": 1e-10},
        optimizer={"name": "sgd"},
        interventions=[Silence()],
        grid={"network.hidden": [[2], [3, 3]], "interventions.strength": [0.5, 1.0]},
        probes=["norms"],
        steps=13,
    )
    expected = (1 - 0.2 * results.strength) ** 3 * np.sqrt(results.parameters)
    np.testing.assert_allclose(results.final_weight_norm / expected, 1, rtol=1e-5)
    assert policy_of(results, hidden="2", strength=0.5)(0) == pytest.approx(0.729 + 4 * 0.729**2, rel=1e-5)
