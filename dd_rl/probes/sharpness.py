"""The curvature of the loss."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

from dd_rl.backends import backend
from dd_rl.deferred import jax, jnp
from dd_rl.metric import Metric
from dd_rl.probes.base import Scheduled, Snapshot
from dd_rl.settings import Count, Whole, whole_number

_metric = partial(Metric, figure="probes", compared_with=("entropy", "test_return"), heavy_tailed=True)


class Sharpness(Scheduled):
    """The top eigenvalue of the loss's Hessian H, and that of |w| H |w|, which ignores ReLU rescaling."""

    every: Count = 10_000
    iterations: Annotated[int, whole_number(2, 1000), Whole] = 24

    uses_loss: ClassVar[bool] = True
    metrics: ClassVar[Mapping[str, Metric]] = {
        "sharpness": _metric("Sharpness", order=3),
        "relative_sharpness": _metric("Relative sharpness", order=4),
    }

    def measure(self, run: Snapshot) -> dict[str, jax.Array]:
        from jax.flatten_util import ravel_pytree

        if not run.agent.is_neural:
            return {}
        weights, unflatten = ravel_pytree(run.params)
        times_hessian = jax.linearize(jax.grad(lambda flat: run.loss(unflatten(flat))), weights)[1]

        def top(scale: jax.Array) -> jax.Array:
            # The signs are as good as random, and neither padding nor rescaling changes them.
            start = jnp.sign(weights)
            return top_eigenvalue(
                lambda vector: scale * times_hessian(scale * vector), start, self.iterations
            )

        plain, relative = jax.lax.map(top, jnp.stack([jnp.ones_like(weights), jnp.abs(weights)]))
        return {"sharpness": plain, "relative_sharpness": relative}


def top_eigenvalue(times: Callable[[jax.Array], jax.Array], start: jax.Array, iterations: int) -> jax.Array:
    """A symmetric matrix's greatest eigenvalue, by Lanczos. Power iteration could find a negative one."""

    def unit(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
        length = jnp.sqrt(jnp.sum(vector**2))
        return vector / jnp.where(length > 0, length, 1), length

    def step(carry: tuple[jax.Array, ...], _: None) -> tuple[Any, Any]:
        behind, vector = carry
        residual = times(vector) - behind
        diagonal = jnp.sum(residual * vector)
        ahead, beside = unit(residual - diagonal * vector)
        return (beside * vector, ahead), (diagonal, beside)

    diagonal, beside = jax.lax.scan(step, (jnp.zeros_like(start), unit(start)[0]), length=iterations)[1]
    matrix = jnp.diag(diagonal) + jnp.diag(beside[:-1], 1) + jnp.diag(beside[:-1], -1)
    finite = jnp.isfinite(matrix).all()
    eigenvalues = backend().batchable(jnp.linalg.eigvalsh)(jnp.where(finite, matrix, 0))
    return jnp.where(finite, eigenvalues[-1], jnp.nan)
