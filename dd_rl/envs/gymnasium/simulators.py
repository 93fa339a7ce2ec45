"""A worker's copies of one environment, as a cache of the states that the program asks about.

A state is an episode's seed and the actions since. Its digest covers those, and all that the simulator
answered. A simulator waits under the digest of the state that it is in. If none is waiting, one replays
the episode, and the digest shows whether it came to the same state.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Protocol

import numpy as np

from dd_rl.envs.gymnasium import messages
from dd_rl.envs.gymnasium.messages import REPLY, REQUEST, Verb
from dd_rl.envs.gymnasium.recipes import Recipe
from dd_rl.envs.gymnasium.spaces import Observations, action_reader
from dd_rl.errors import InputError
from dd_rl.settings import MAX_STEPS

_REWARD = struct.Struct("=d")
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class Program(Protocol):
    """What a worker has of the process that it serves."""

    run: memoryview  # its one entry is the number of the run that is being served, in case of a crash

    def actions(self, row: int) -> list[bytes]:
        """Those that the state in this `row` of the request remembers."""

    def abandoned(self, reason: str) -> None: ...


@dataclass(slots=True, eq=False)
class _Simulator:
    env: Any
    digest: bytes = b""
    observation: bytes = b""
    lives: int = 0


class Simulators:
    """
    Args:
        recipe: How to make one.
        program: Whom they serve.
    """

    def __init__(self, recipe: Recipe, program: Program) -> None:
        self._recipe, self._program = recipe, program
        self._all = [_Simulator(recipe.build())]
        self._free = list(self._all)
        self._waiting: dict[bytes, list[_Simulator]] = {}
        self._left_by: dict[int, list[tuple[bytes, _Simulator]]] = {}
        env = self._all[0].env
        self._observations = Observations(recipe.observation_space(env))
        self._read_action: Callable[[bytes], Any] = action_reader(env.action_space)
        self._limit, self._repeats = recipe.limit() or MAX_STEPS, range(recipe.repeats)
        self._counts_lives = recipe.counts_lives
        self._no_outcome = messages.no_outcome(self._observations.size_in_bytes)

    def serve(self, verb: int, caller: int, row_bytes: int, request: bytes) -> bytes:
        """The reply to each row of a request.

        Args:
            verb: What to do.
            caller: Which place in the program asks.
            row_bytes: The length of a row.
            request: The rows.
        """
        rows = list(struct.iter_unpack(f"{REQUEST.format}{row_bytes - REQUEST.size}s", request))
        acting = verb != Verb.RESET
        found = [self._take(row[0]) if acting and row[2] == messages.PLAYING else None for row in rows]
        if verb == Verb.MOVE:
            self._release(caller)
        replies, serving = [], self._program.run
        for place, (digest, run, status, length, seed, next_seed, action) in enumerate(rows):
            serving[0], simulator = run, found[place]
            if not acting:
                replies.append(self._begun(self._idle(), next_seed, 0))
            elif status != messages.PLAYING:
                replies.append(self._no_outcome)
            elif (simulator := simulator or self._replayed(place, digest, seed, length, verb)) is None:
                is_training = verb == Verb.STEP
                flags = messages.ABANDONED | messages.TRUNCATED
                replies.append(
                    self._begun(self._idle(), next_seed, flags) if is_training else self._no_outcome
                )
            elif verb == Verb.STEP:
                replies.append(self._stepped(simulator, action, length, next_seed))
            else:
                replies.append(self._moved(simulator, action, length, caller))
        reply = b"".join(replies)
        self._refuse_non_finite(reply, rows)
        return reply

    def close(self) -> None:
        for simulator in self._all:
            simulator.env.close()

    def _take(self, digest: bytes) -> _Simulator | None:
        """Runs with the same seed can be in the same state, and then each has left a simulator there."""
        waiting = self._waiting.pop(digest, None)
        if waiting is None:
            return None
        if len(waiting) > 1:
            self._waiting[digest] = waiting
        return waiting.pop()

    def _keep(self, simulator: _Simulator) -> None:
        self._waiting.setdefault(simulator.digest, []).append(simulator)

    def _release(self, caller: int) -> None:
        """A measurement's episode is over as soon as the measurement moves without it."""
        for digest, simulator in self._left_by.pop(caller, ()):
            if simulator in (waiting := self._waiting.get(digest, [])):
                waiting.remove(simulator)
                self._free.append(simulator)
                if not waiting:
                    del self._waiting[digest]

    def _idle(self) -> _Simulator:
        if self._free:
            return self._free.pop()
        self._all.append(_Simulator(self._recipe.build()))
        return self._all[-1]

    def _replayed(self, row: int, digest: bytes, seed: int, length: int, verb: int) -> _Simulator | None:
        actions = self._program.actions(row)[:length]
        if len(actions) < length:
            reason = f"it had more steps than env.remembered_steps, which is {len(actions):,}"
        else:
            simulator = self._idle()
            self._reset(simulator, seed)
            ends = messages.TERMINATED | messages.CANNOT_GO_ON
            ended = any(self._act(simulator, action)[1] & ends for action in actions)
            if not ended and simulator.digest == digest:
                return simulator
            self._free.append(simulator)
            reason = "the same seed and actions led elsewhere"
        if verb == Verb.STEP:
            self._program.abandoned(reason)
        return None

    def _reset(self, simulator: _Simulator, seed: int) -> None:
        if simulator.digest and not self._recipe.is_reusable:
            simulator.env.close()
            simulator.env = self._recipe.build()
        result = simulator.env.reset(seed=seed)
        if not isinstance(result, tuple) or len(result) != 2 or not isinstance(result[1], dict):
            raise InputError("its reset should return (observation, info)")
        if self._counts_lives:
            simulator.lives = result[1]["lives"]
        self._observe(simulator, result[0], seed.to_bytes(4))

    def _act(self, simulator: _Simulator, action: bytes) -> tuple[float, int]:
        """The reward and the flags."""
        total, flags = 0.0, 0
        for _ in self._repeats:
            result = simulator.env.step(self._read_action(action))
            if len(result) != 5:
                raise InputError("its step should return (observation, reward, terminated, truncated, info)")
            observation, reward, terminated, truncated, info = result
            total += float(reward)
            if terminated or truncated:
                flags = messages.CANNOT_GO_ON | (messages.TERMINATED if terminated else messages.TRUNCATED)
                break
        if not math.fabs(total) <= _FLOAT32_MAX:
            raise InputError(f"it gave the reward {total}, which is NaN or too large")
        if self._counts_lives:
            flags |= messages.LOST_LIFE * (info["lives"] < simulator.lives)
            simulator.lives = info["lives"]
        self._observe(simulator, observation, simulator.digest + action + _REWARD.pack(total))
        return total, flags

    def _observe(self, simulator: _Simulator, observation: Any, history: bytes) -> None:
        simulator.observation = self._observations.encode(self._recipe.observe(simulator.env, observation))
        simulator.digest = blake2b(history + simulator.observation, digest_size=8).digest()

    def _begun(self, simulator: _Simulator, seed: int, flags: int) -> bytes:
        self._reset(simulator, seed)
        return self._going_on(simulator, 0.0, flags)

    def _going_on(self, simulator: _Simulator, reward: float, flags: int) -> bytes:
        self._keep(simulator)
        return REPLY.pack(simulator.digest, reward, flags, simulator.digest) + 2 * simulator.observation

    def _stepped(self, simulator: _Simulator, action: bytes, length: int, next_seed: int) -> bytes:
        reward, flags = self._act(simulator, action)
        if length + 1 >= self._limit:
            flags |= messages.TRUNCATED
        if not flags & (messages.TERMINATED | messages.TRUNCATED):
            return self._going_on(simulator, reward, flags)
        digest, last = simulator.digest, simulator.observation
        self._reset(simulator, next_seed)
        self._keep(simulator)
        return REPLY.pack(digest, reward, flags, simulator.digest) + last + simulator.observation

    def _moved(self, simulator: _Simulator, action: bytes, length: int, caller: int) -> bytes:
        reward, flags = self._act(simulator, action)
        if length + 1 >= self._limit:
            flags |= messages.TRUNCATED
        self._left_by.setdefault(caller, []).append((simulator.digest, simulator))
        return self._going_on(simulator, reward, flags)

    def _refuse_non_finite(self, reply: bytes, rows: list[tuple[Any, ...]]) -> None:
        """All rows at once, since a call of NumPy costs more than a simple environment's step."""
        if self._observations.dtype.kind != "f":
            return
        finite = np.isfinite(np.frombuffer(reply, np.float32).reshape(len(rows), -1)[:, REPLY.size // 4 :])
        if not finite.all():
            self._program.run[0] = rows[finite.all(1).argmin()][messages.RUN - 1]
            raise InputError("it gave an observation that is NaN or infinite")
