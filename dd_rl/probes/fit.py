"""How closely an agent fits its fixed data set."""

from functools import partial

import jax

from dd_rl.agents import Networks
from dd_rl.experience import Transition
from dd_rl.probes.base import Snapshot

_ROWS_AT_ONCE = 4096


def fit_error(run: Snapshot, data: Transition) -> dict[str, jax.Array]:
    """The online networks make their own targets, so that the time since a target copy plays no part."""
    networks, rows = Networks(run.networks, run.networks, run.networks), len(data.reward)
    if draws := run.agent.loss_draws(run.env.spaces()):
        data = data._replace(noise=jax.random.uniform(run.key, (rows, draws), minval=2.0**-24))
    batches_of_one = jax.tree.map(lambda field: field[:, None], data)
    errors = jax.lax.map(partial(run.agent.td_errors, networks), batches_of_one, batch_size=_ROWS_AT_ONCE)
    return {} if errors is None else {"fit_error": (errors**2).mean()}
