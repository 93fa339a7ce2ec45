"""Small Gymnasium environments. Workers import this file, so it imports no JAX."""

import os
import signal
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """A noisy walk that ends far from the start. Each step pays 3."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Discrete(2, start=-1)

    def __init__(self, edge=4.0, seeded=True, fault=None, fault_file=None):
        self.edge, self.seeded, self.fault, self.fault_file = edge, seeded, fault, fault_file

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.place, self.time = self.np_random.normal(), 0
        return np.array([self.place, 0]), {}

    def step(self, action):
        assert action in self.action_space
        self.place += action + 0.5 + self.np_random.normal()
        self.time += 1
        reward = 3
        if self.fault and (self.fault_file is None or Path(self.fault_file).exists()):
            if self.fault == "raises":
                raise EOFError("the tape ran out")
            if self.fault == "crashes":
                os.kill(os.getpid(), signal.SIGKILL)
            self.place, reward = (np.nan, 0) if self.fault == "observation" else (0, np.inf)
        return np.array([self.place, self.time / 10]), reward, abs(self.place) > self.edge, False, {}


class Echo(gymnasium.Env):
    """It has the given spaces, and checks each action."""

    def __init__(self, observations=None, actions=None):
        self.observation_space = observations or spaces.Discrete(3)
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert action in self.action_space, action
        total = spaces.flatten(self.action_space, action) @ np.arange(spaces.flatdim(self.action_space))
        return self.observation_space.sample(), total, False, False, {}
