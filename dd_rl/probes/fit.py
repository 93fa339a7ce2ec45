"""How closely an agent fits its fixed data set."""

from functools import partial

import jax

from dd_rl.agents import Networks
from dd_rl.experience import Transition
from dd_rl.probes.base import Snapshot

_ROWS_AT_ONCE = 4096


def with_noise(rows: Transition, draws: int, key: jax.Array) -> Transition:
    """The rows, with as many uniform numbers as a loss draws for each."""
    noise = jax.random.uniform(key, (len(rows.reward), draws), minval=2.0**-24) if draws else None
    return rows._replace(noise=noise)


def fit_error(run: Snapshot, data: Transition) -> dict[str, jax.Array]:
    """The online networks make their own targets, so that the time since a target copy plays no part."""
    networks = Networks(run.networks, run.networks, run.networks)
    data = with_noise(data, run.agent.loss_draws(run.env.spaces()), run.key)
    batches_of_one = jax.tree.map(lambda field: field[:, None], data)
    errors = jax.lax.map(partial(run.agent.td_errors, networks), batches_of_one, batch_size=_ROWS_AT_ONCE)
    return {} if errors is None else {"fit_error": (errors**2).mean()}
