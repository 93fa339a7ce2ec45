"""One DQN update of the Nature network, in dd-rl and in PyTorch, on the same cores.

    python benchmarks/convolutions.py [--updates 20]

An update is the target network's pass, the online network's passes forward and back, and Adam's step, on
32 stacks of four 84×84 frames. The two sides take turns, and each one's best turn counts. PyTorch, which
comes with the `peers` extra, gets the quicker of its two memory formats. The exit status is 1 for a miss.
"""

import argparse
import copy
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import optax
import torch

from dd_rl.backends import backend
from dd_rl.networks import Head, Network
from dd_rl.networks.model import Model
from dd_rl.optimizers.transformations import adam
from dd_rl.spaces import Box, Discrete, Spaces

BATCH, FRAMES, ACTIONS, UNITS, RATE, GAMMA = 32, (84, 84, 4), 6, 512, 1e-4, 0.99
CHANNELS, SIDES, STRIDES = (32, 64, 64), (8, 4, 3), (4, 2, 1)
TURNS = 5


def in_dd_rl(frames: np.ndarray) -> Callable[[], Any]:
    """A function that makes an update for each of `frames` `[update, now or next, row, ...]`."""
    network = Network(channels=CHANNELS, kernel_size=SIDES, stride=STRIDES, hidden=(UNITS,))
    model, optimizer = (
        Model(network, {"q": Head(ACTIONS)}, Spaces(Box(FRAMES), Discrete(ACTIONS))),
        adam(RATE, 1e-8),
    )

    def train(state: Any, target: Any, frames: jax.Array) -> Any:
        def update(state: Any, batch: jax.Array) -> tuple[Any, None]:
            aim = 1 + GAMMA * model.functions(target)["q"](batch[1] / 255).max(-1)

            def loss(params: Any) -> jax.Array:
                return optax.l2_loss(model.functions(params)["q"](batch[0] / 255)[:, 0], aim).mean()

            steps, moments = optimizer.update(jax.grad(loss)(state[0]), state[1])
            return (optax.apply_updates(state[0], steps), moments), None

        return jax.lax.scan(update, state, frames)[0]

    params = jax.jit(model.initial_params)(np.uint32(0))
    arguments = jax.device_get(((params, optimizer.init(params)), params, frames))
    arguments = jax.device_put(arguments, backend().devices()[0])
    compiled = jax.jit(train).lower(*arguments).compile(backend().compiler_options(1, uses_library=True))
    return lambda: jax.block_until_ready(compiled(*arguments))


def in_pytorch(frames: np.ndarray, memory_format: torch.memory_format) -> Callable[[], Any]:
    layers: list[torch.nn.Module] = []
    for shape in zip((FRAMES[2], *CHANNELS[:-1]), CHANNELS, SIDES, STRIDES, strict=True):
        layers += [torch.nn.Conv2d(*shape), torch.nn.ReLU()]
    dense = torch.nn.Linear(7 * 7 * CHANNELS[-1], UNITS), torch.nn.ReLU(), torch.nn.Linear(UNITS, ACTIONS)
    online = torch.nn.Sequential(*layers, torch.nn.Flatten(), *dense).to(memory_format=memory_format)
    target, optimizer = copy.deepcopy(online), torch.optim.Adam(online.parameters(), RATE, fused=True)
    batches = [
        [each.permute(0, 3, 1, 2).contiguous(memory_format=memory_format) for each in pair]
        for pair in torch.from_numpy(frames)
    ]

    def train() -> None:
        for now, later in batches:
            with torch.no_grad():
                aim = 1 + GAMMA * target(later / 255).amax(-1)
            optimizer.zero_grad()
            (0.5 * (online(now / 255)[:, 0] - aim).square().mean()).backward()
            optimizer.step()

    return train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=20, help="in each turn")
    updates, cores = parser.parse_args().updates, len(backend().devices())
    torch.set_num_threads(cores)
    frames = np.random.default_rng(0).integers(256, size=(updates, 2, BATCH, *FRAMES), dtype=np.uint8)
    sides = {
        "dd-rl": in_dd_rl(frames),
        "PyTorch": in_pytorch(frames, torch.contiguous_format),
        "PyTorch, channels last": in_pytorch(frames, torch.channels_last),
    }
    best = dict.fromkeys(sides, (np.inf, np.inf))
    for _ in range(TURNS):
        for name, train in sides.items():
            started = time.perf_counter(), time.process_time()
            train()
            best[name] = min(best[name], (time.perf_counter() - started[0], time.process_time() - started[1]))
    for name, (seconds, busy) in best.items():
        print(
            f"{name}: {1e3 * seconds / updates:.1f} ms an update ({1e3 * busy / updates:.1f} ms of CPU time)"
        )
    met = min(best, key=best.__getitem__) == "dd-rl"
    print(f"No slower than PyTorch on {cores} cores: {'met' if met else 'missed'}")
    sys.exit(not met)


if __name__ == "__main__":
    main()
