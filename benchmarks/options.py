"""The speed of each optional part, beside the same sweep without it.

    python benchmarks/options.py [ROW ...]

Each sweep runs through `dd-rl run` with a cold compile cache. A user's flax module is also timed in the
plain JAX baseline. The exit status is 1 if a row misses its target. It needs an idle machine.
"""

import json
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import tomlkit
from measure import compile_cache, run_dd_rl, timed


class Gated(nn.Module):
    """A network that is none of ours."""

    width: int = 64

    @nn.compact
    def __call__(self, x: Any) -> Any:
        x = nn.relu(nn.Dense(self.width)(x))
        return x + nn.Dense(self.width)(x) * nn.sigmoid(nn.Dense(self.width)(x))


def _sweep(agent: str, env: str, seeds: int, steps: int) -> dict[str, Any]:
    tables = {"agent": {"name": agent}, "env": {"name": env}, "network": {"hidden": [64, 64]}}
    return {**tables, "seeds": seeds, "steps": steps}


PLAIN_JAX = "plain JAX"
SWEEPS = {
    "double_dqn": _sweep("double_dqn", "CartPole-v1", 8, 40_000),
    "ppo": _sweep("ppo", "Pendulum-v1", 8, 102_400),
    "sac": _sweep("sac", "Pendulum-v1", 2, 5_000),
    "minatar": _sweep("double_dqn", "Breakout-MinAtar", 2, 6_000),
}


class Row(NamedTuple):
    sweep: str
    changes: dict[str, Any]  # as for `--set`
    beside: Any = None  # `PLAIN_JAX`, or another row; by default, the sweep as it is
    least: float | None = None  # the target for the ratio of their speeds


_PRIORITIES = {"agent.priority_exponent": 0.6}
ROWS = {
    "flax-module": Row("double_dqn", {"network": {"name": "options:Gated"}}, PLAIN_JAX, 1),
    "residual": Row("double_dqn", {"network.name": "residual"}),
    "orthogonal": Row("double_dqn", {"network.init": "orthogonal"}),
    "stride": Row("minatar", {"network.stride": 2}),
    "wide-critic": Row("ppo", {"network.critic.hidden": [128, 128], "agent.critic_learning_rate": 1e-3}),
    "lion": Row("double_dqn", {"optimizer.name": "lion"}),
    "adafactor": Row("double_dqn", {"optimizer.name": "adafactor"}),
    "muon": Row("double_dqn", {"optimizer.name": "muon"}),
    "td3": Row("sac", {"agent.name": "td3", "agent.batch_size": 256}),
    "n-step": Row("double_dqn", {"agent.n_step": 3}),
    "huber-dueling": Row("double_dqn", {"agent.td_loss": "huber", "agent.dueling": True}),
    "priorities": Row("double_dqn", _PRIORITIES),
    # A hundred times the rows add one level to the tree's four.
    "priorities-1M": Row("double_dqn", _PRIORITIES | {"agent.buffer_size": 10**6}, "priorities", 0.7),
    "num-envs": Row("double_dqn", {"agent.num_envs": 4}),
    "tau": Row("double_dqn", {"agent.tau": 0.005, "agent.target_every": 4}),
    "scaled-observations": Row("double_dqn", {"agent.normalize_observations": True}),
    "scaled-rewards": Row("ppo", {"agent.normalize_rewards": True, "agent.clip_value": True}),
    "redo": Row("double_dqn", {"interventions": ["redo"]}),
    "l2-init": Row("double_dqn", {"interventions": ["l2_init"]}),
}


@cache
def speed(name: str) -> tuple[float, float]:
    """Steps a second, and the whole process's seconds, for a row or a sweep."""
    row = ROWS.get(name, Row(name, {}))
    settings = SWEEPS[row.sweep] | {key: value for key, value in row.changes.items() if "." not in key}
    options = [f"--set={key}={json.dumps(value)}" for key, value in row.changes.items() if "." in key]
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        (scratch / "sweep.toml").write_text(tomlkit.dumps(settings))
        if "options:" in str(settings):
            (scratch / "options.py").symlink_to(Path(__file__).resolve())
            (scratch / "measure.py").symlink_to(Path(__file__).resolve().with_name("measure.py"))
        process, results = run_dd_rl(scratch / "sweep.toml", scratch, *options)
        return float(results.total_steps.sum() / results.run_seconds), process.seconds


def plain_jax_speed() -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        process = timed([sys.executable, __file__, "--plain-jax"], compile_cache(Path(folder)))
    return float(process.output), process.seconds


def train_in_plain_jax() -> float:
    import gymnax
    import jax
    import plain_jax

    sweep = SWEEPS["double_dqn"]
    env, env_params = gymnax.make(sweep["env"]["name"])
    train = plain_jax.dqn(
        env, env_params, lambda outputs: nn.Sequential([Gated(), nn.Dense(outputs)]), sweep["steps"], True
    )
    keys = jax.random.split(jax.random.key(0), sweep["seeds"])
    program = jax.jit(jax.vmap(train)).lower(keys).compile()
    started = time.perf_counter()
    jax.block_until_ready(program(keys))
    return sweep["seeds"] * sweep["steps"] / (time.perf_counter() - started)


def main() -> None:
    if sys.argv[1:] == ["--plain-jax"]:
        print(train_in_plain_jax())
        return
    if unknown := set(sys.argv[1:]) - set(ROWS):
        sys.exit(f"there is no row {min(unknown)!r}; choose from {', '.join(ROWS)}")
    print("| row | steps/s | beside | its steps/s | ratio | whole process, s | target |\n" + "|---" * 7 + "|")
    missed = False
    for name in sys.argv[1:] or ROWS:
        row, (ours, seconds) = ROWS[name], speed(name)
        beside = row.beside or row.sweep
        theirs, their_seconds = plain_jax_speed() if beside == PLAIN_JAX else speed(beside)
        met = row.least is None or ours / theirs >= row.least
        missed |= not met
        target = "" if row.least is None else f"{row.least}×, {'met' if met else 'missed'}"
        print(
            f"| `{name}` | {ours:,.0f} | {beside} | {theirs:,.0f} | {ours / theirs:.2f} | "
            f"{seconds:.0f} against {their_seconds:.0f} | {target} |",
            flush=True,
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
