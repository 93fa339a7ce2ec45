"""FrozenLake, with the rules and maps of Gymnasium's."""

from functools import cache
from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from dd_rl.envs.finite import FiniteEnvironment
from dd_rl.envs.mdp import MDP
from dd_rl.settings import Count, Flag

MAX_SIDE = 128
MAPS = {
    "4x4": ("SFFF", "FHFH", "FFFH", "HFFG"),
    "8x8": ("SFFFFFFF", "FFFFFFFF", "FFFHFFFF", "FFFFFHFF", "FFFHFFFF", "FHHFFFHF", "FHFFHFHF", "FFFHFFFG"),
}
_MOVES = np.array([(0, -1), (1, 0), (0, 1), (-1, 0)])  # left, down, right, up


def _checked_map(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, str) and (name := value.lower().replace("×", "x").replace(" ", "")) in MAPS:
        return name
    if isinstance(value, str) and set(value.upper()) <= set("SFHG \t\r\n"):
        # Spaces part the rows of a map on one line. On several lines, they would make each tile a row.
        lines = [line for line in value.splitlines() if line.strip()]
        value = lines if len(lines) > 1 else value.split()
    if not isinstance(value, list | tuple) or not value or not all(isinstance(row, str) for row in value):
        raise ValueError(f'should be "4x4", "8x8" or rows such as ["SF", "HG"], not {value!r:.60}')
    rows = tuple(row.strip().upper() for row in value)
    if max(len(rows), len(rows[0])) > MAX_SIDE:
        raise ValueError(f"a map may have at most {MAX_SIDE} rows and columns")
    for number, row in enumerate(rows, 1):
        if len(row) != len(rows[0]):
            raise ValueError(
                f"row {number} has {len(row)} tiles and row 1 has {len(rows[0])}; make them equal"
            )
        if unknown := set(row) - set("SFHG"):
            raise ValueError(f"row {number} holds {min(unknown)!r}; the tiles are S, F, H and G")
    for tile, meaning in (("S", "start"), ("G", "goal")):
        if tile not in "".join(rows):
            raise ValueError(f"has no {meaning}; add a tile {tile}")
    return rows


@cache
def lake_mdp(rows: tuple[str, ...], slippery: bool) -> MDP:
    tiles = np.array(list("".join(rows)))
    height, width = len(rows), len(rows[0])
    states = np.arange(tiles.size)[:, None, None]
    slips = np.array([-1, 0, 1] if slippery else [0])
    move = _MOVES[(np.arange(4)[:, None] + slips) % 4]
    row = np.clip(states // width + move[..., 0], 0, height - 1)
    column = np.clip(states % width + move[..., 1], 0, width - 1)
    terminal = np.isin(tiles, ["H", "G"])
    next_state = np.where(terminal[states], states, row * width + column).astype(np.int32)
    reward = ((tiles[next_state] == "G") & ~terminal[states]).astype(float)
    return MDP(next_state, reward, terminal, np.flatnonzero(tiles == "S").astype(np.int32))


class FrozenLake(FiniteEnvironment):
    """Cross the ice from S to G, which pays 1, without falling into a hole H."""

    map: Annotated[Any, PlainValidator(_checked_map)] = "4x4"
    slippery: Flag = True
    max_steps_in_episode: Count | None = None

    def rows(self) -> tuple[str, ...]:
        return MAPS.get(self.map, self.map)

    def mdp(self) -> MDP:
        return lake_mdp(self.rows(), self.slippery)

    def time_limit(self) -> int:
        # Gymnasium's limits are 100 steps for 4x4 and 200 for 8x8.
        return self.max_steps_in_episode or 25 * max(4, len(self.rows()), len(self.rows()[0]))
