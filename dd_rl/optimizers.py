"""The `[optimizer]` table."""

from __future__ import annotations

from typing import Annotated, Any

from dd_rl.deferred import optax
from dd_rl.settings import NonNegative, Positive, Settings, one_of


class Optimizer(Settings):
    """adam, adamw, sgd or rmsprop. The learning rate belongs to the agent."""

    name: Annotated[str, one_of("adam", "adamw", "sgd", "rmsprop")] = "adam"
    weight_decay: NonNegative | None = None
    max_grad_norm: Positive | None = None
    eps: Positive = 1e-8

    def build(self, learning_rate: Any) -> optax.GradientTransformation:
        """Clip, then step. `adamw` decays the weights directly; the rest add the decay to the gradient."""
        steps = [] if self.max_grad_norm is None else [optax.clip_by_global_norm(self.max_grad_norm)]
        if self.name == "adamw":
            decay = 0.01 if self.weight_decay is None else self.weight_decay
            return optax.chain(*steps, optax.adamw(learning_rate, eps=self.eps, weight_decay=decay))
        if self.weight_decay is not None:
            steps.append(optax.add_decayed_weights(self.weight_decay))
        if self.name == "adam":
            return optax.chain(*steps, optax.adam(learning_rate, eps=self.eps))
        if self.name == "rmsprop":
            return optax.chain(*steps, optax.rmsprop(learning_rate, eps=self.eps))
        return optax.chain(*steps, optax.sgd(learning_rate))
