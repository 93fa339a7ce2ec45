"""What is compared, most important first. Each row gives each side a few seconds of training on two cores."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from comparison.record import OURS, Side, Target

MAIN_FILE = Path(__file__).parents[2] / "experiments" / "double_descent.toml"
_CLASSIC, _OTHER = Target(speed=2), Target(speed=2, or_share=0.6)
_LAKES, _NO_PEER = Target(speed=8, whole_process=5), Target(over_release=2)


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    sweep: Mapping[str, Any]  # as in a sweep file
    # Those that can do the row and could be the fastest at it. Stable-Baselines3 trains one seed a core.
    peers: tuple[Side, ...] = ()
    target: Target = _OTHER
    held_out: bool = False  # from tuning
    note: str = ""
    fewer_seeds: Mapping[Side, int] = field(default_factory=dict)  # for a peer too slow to wait for
    ours: tuple[Side, ...] = OURS


def main_sweep(seeds: int, steps: int) -> dict[str, Any]:
    settings = tomllib.loads(MAIN_FILE.read_text(encoding="utf-8"))
    del settings["episodes"]
    return settings | {"seeds": seeds, "steps": steps}


def _sweep(agents: Any, env: Any, hidden: list[int] | None, seeds: int, **further: Any) -> dict[str, Any]:
    def table(entry: Any) -> dict[str, Any]:
        return {"name": entry} if isinstance(entry, str) else entry

    network = {} if hidden is None else {"network": {"hidden": hidden}}
    entries = [table(each) for each in (agents if isinstance(agents, list) else [agents])]
    return {"agent": entries, "env": table(env), "seeds": seeds, **network, **further}


_LAKE, _CARTPOLE, _PENDULUM, _SMALL = "FrozenLake", "CartPole-v1", "Pendulum-v1", [64, 64]
_THREE = ["a2c", "dqn", "double_dqn"]
# rejax's target entropy is fixed. A short warm-up leaves most of a short run to the updates.
_SAC = {"name": "sac", "target_entropy": -1.0, "warmup_steps": 256}
_MINATAR_DQN = {"name": "dqn", "learning_rate": 3e-4, "batch_size": 32}
_LAKES_A2C = {"name": "a2c", "gamma": 0.9, "learning_rate": 3e-3, "num_envs": 32, "rollout_steps": 4}
_WIDTHS = [[int(width)] for width in np.geomspace(4, 512, 24).round()]
_RATES = np.geomspace(1e-4, 1e-2, 8).round(6).tolist()
_BASELINE, _REJAX, _RELEASE = (Side.BASELINE, Side.SPLIT), (Side.REJAX,), (Side.RELEASE,)

ROWS = (
    Row(
        "main",
        "The main sweep: A2C, DQN and Double DQN, FrozenLake, five networks",
        main_sweep(16, 20_000),
        _BASELINE,
        _LAKES,
    ),
    # These two rows' networks, seeds and steps were drawn at random, after tuning.
    Row(
        "lake",
        "A2C, DQN and Double DQN, FrozenLake, networks of 115, 47×60 and 80×64×45",
        _sweep(
            _THREE,
            _LAKE,
            None,
            18,
            steps=25_000,
            grid={"network": {"hidden": [[115], [47, 60], [80, 64, 45]]}},
        ),
        _BASELINE,
        _LAKES,
        held_out=True,
    ),
    Row(
        "acrobot",
        "A2C, DQN and Double DQN, Acrobot, networks of 65, 105×64 and 40×82×32",
        _sweep(
            _THREE,
            "Acrobot-v1",
            None,
            19,
            steps=31_000,
            grid={"network": {"hidden": [[65], [105, 64], [40, 82, 32]]}},
        ),
        _BASELINE,
        Target(speed=3),
        held_out=True,
    ),
    Row(
        "24-widths",
        "DQN, FrozenLake, one layer of 4 to 512 units",
        _sweep("dqn", _LAKE, None, 4, steps=10_000, grid={"network": {"hidden": _WIDTHS}}),
        _BASELINE,
        Target(whole_process=4),
    ),
    Row(
        "dqn-cartpole",
        "Double DQN, CartPole, 64×64",
        _sweep("double_dqn", _CARTPOLE, _SMALL, 16, steps=32_000),
        (*_BASELINE, Side.REJAX),
        Target(split_speed=2, or_share=0.8),
        fewer_seeds={Side.REJAX: 2},
    ),
    Row(
        "ppo-cartpole",
        "PPO, CartPole, 64×64",
        _sweep("ppo", _CARTPOLE, _SMALL, 16, steps=61_440),
        (Side.REJAX, Side.SB3),
        _CLASSIC,
    ),
    Row(
        "a2c-cartpole",
        "A2C, CartPole, 64×64",
        _sweep("a2c", _CARTPOLE, _SMALL, 16, steps=60_000),
        _BASELINE,
        _CLASSIC,
    ),
    Row(
        "ppo-pendulum",
        "PPO, Pendulum, 64×64",
        _sweep("ppo", _PENDULUM, _SMALL, 16, steps=61_440),
        _REJAX,
        _CLASSIC,
    ),
    Row(
        "sac-pendulum",
        "SAC, Pendulum, 64×64",
        _sweep(_SAC, _PENDULUM, _SMALL, 4, steps=3_000),
        _REJAX,
        _CLASSIC,
    ),
    Row(
        "dqn-512",
        "DQN, CartPole, 512×512",
        _sweep("dqn", _CARTPOLE, [512, 512], 2, steps=6_000),
        (*_BASELINE, Side.SB3),
    ),
    Row(
        "sac-256",
        "SAC, Pendulum, 256×256",
        _sweep(_SAC, _PENDULUM, [256, 256], 2, steps=800),
        (Side.REJAX, Side.SB3),
    ),
    Row(
        "minatar",
        "DQN, MinAtar Breakout, 16 channels and 128 units",
        _sweep(_MINATAR_DQN, "Breakout-MinAtar", [128], 4, steps=4_000),
        _BASELINE,
        Target(speed=2, share=0.55),
    ),
    Row("1-seed", "DQN, FrozenLake, 64×64", _sweep("dqn", _LAKE, _SMALL, 1, steps=400_000), _BASELINE),
    Row("256-seeds", "A2C, FrozenLake, 16 units", _sweep("a2c", _LAKE, [16], 256, steps=30_000), _BASELINE),
    Row(
        "learning-rates",
        "A2C, FrozenLake, 64×64, eight learning rates",
        _sweep("a2c", _LAKE, _SMALL, 4, steps=25_000, grid={"agent": {"learning_rate": _RATES}}),
        _BASELINE,
    ),
    Row(
        "episodes",
        "DQN, FrozenLake, 64×64, a budget of episodes",
        _sweep("dqn", _LAKE, _SMALL, 16, episodes=1_500),
        _BASELINE,
        note="The peer runs every seed to the longest run's steps. Only the steps within the budget count.",
    ),
    Row(
        "lake-8x8",
        "Double DQN, FrozenLake 8×8, 128×128",
        _sweep("double_dqn", {"name": _LAKE, "map": "8x8"}, [128, 128], 8, steps=20_000),
        _BASELINE,
    ),
    Row(
        "tabular",
        "Q-learning, Double Q, SARSA and Double SARSA, FrozenLake",
        _sweep(["q_learning", "double_q", "sarsa", "double_sarsa"], _LAKE, None, 256, steps=20_000),
        _RELEASE,
        _NO_PEER,
        note="No peer has tabular agents.",
    ),
    Row(
        "procedural",
        "A2C with 32 environments, procedural lakes, 64×64",
        _sweep(_LAKES_A2C, "ProceduralLake", _SMALL, 16, steps=160_000, probe_every=16_000),
        _RELEASE,
        _NO_PEER,
        note="No peer has these lakes. The exact solutions of their levels take time, and count as no work.",
    ),
    Row(
        "interventions",
        "Double DQN, FrozenLake, 64×64, resets, CHAIN and all probes",
        _sweep(
            "double_dqn",
            _LAKE,
            _SMALL,
            16,
            steps=40_000,
            interventions=[{"name": "reset", "every": 10_000, "layers": 2}, {"name": "chain"}],
            probes=["churn", "dormancy", "rank", "sharpness"],
        ),
        _RELEASE,
        _NO_PEER,
        note="No peer has interventions or probes. They take time, and count as no work.",
    ),
)
