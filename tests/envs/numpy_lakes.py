"""A lake from its map, in plain loops and float64, sharing no code with dd_rl."""

import numpy as np

MOVES = [(0, -1), (1, 0), (0, 1), (-1, 0)]


class NumpyLake:
    def __init__(self, rows, slip=0.0):
        size, tiles = len(rows), "".join(rows)
        holes = {divmod(tile, size) for tile, kind in enumerate(tiles) if kind == "H"}
        self.terminal = np.array([kind in "HG" for kind in tiles])
        self.transitions = np.zeros((len(tiles), 4, len(tiles)))
        self.observations = np.zeros((len(tiles), 27), np.float32)
        for tile, kind in enumerate(tiles):
            y, x = divmod(tile, size)
            window = [(y + down, x + right) in holes for down in range(-2, 3) for right in range(-2, 3)]
            self.observations[tile] = [*window, y / (size - 1), x / (size - 1)]
            for action in range(4 if kind in "SF" else 0):
                for turn, chance in ((0, 1 - slip), (1, slip / 2), (-1, slip / 2)):
                    down, right = MOVES[(action + turn) % 4]
                    on_map = 0 <= y + down < size and 0 <= x + right < size
                    self.transitions[tile, action, tile + on_map * (down * size + right)] += chance
        self.rewards = self.transitions[..., -1]

        reached, frontier = set(), {0}
        while frontier:
            reached |= frontier
            frontier = set(np.flatnonzero(self.transitions[list(frontier)].any((0, 1)))) - reached
        self.solvable = len(tiles) - 1 in reached
        self.live = {tile for tile in reached if not self.terminal[tile]}

    def optimal_action_values(self, gamma):
        q = self.rewards
        for _ in range(400):
            q = self.rewards + gamma * self.transitions @ q.max(-1)
        return q

    def policy_values(self, policy, gamma):
        """By solving the linear equations, where dd_rl iterates."""
        chain = np.einsum("sa,sat->st", policy, self.transitions)
        return np.linalg.solve(np.eye(len(chain)) - gamma * chain, (policy * self.rewards).sum(-1))

    def success(self, policy, steps):
        """Forwards, by following where the agent may be."""
        chain = np.einsum("sa,sat->st", policy, self.transitions)
        chain[-1, -1] = 1
        return np.linalg.matrix_power(chain, steps)[0, -1]
