"""Turning each chunk's reports into the store's series and per-run figures."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from dd_rl.program.batch import Batch, Report
from dd_rl.program.program import Program
from dd_rl.store.block import BlockWriter
from dd_rl.store.manifest import lagged_name
from dd_rl.training.collect import NUMBER_PERIOD


class Recorder:
    """Hands a block's reports to its writer, and keeps its marker up to date.

    Args:
        program: The block's.
        writer: Takes its metrics.
    """

    def __init__(self, program: Program, writer: BlockWriter) -> None:
        self._program, self._writer = program, writer

    def take(self, reports: Sequence[Report | None], keeping_latest: bool = False) -> None:
        """Record a chunk.

        Args:
            reports: One for each group, or None if it stood still.
            keeping_latest: Whether they only measure again, and the stored values should stand.
        """
        marker, program = self._writer.marker, self._program
        for batch, rows, report in zip(program.batches, program.rows, reports, strict=True):
            if report is None or marker.finished[rows].all():
                continue
            progress, names = batch.to_runs(report.progress), batch.blueprint.statistic_names
            batch.template.env.refuse_if_faulty(progress.fault)
            if report.log.episodes is not None:
                moved = progress.steps > marker.steps[rows]
                self._take_episodes(rows[moved], names, np.asarray(report.log.episodes)[batch.slots[moved]])
            finished = progress.finished(program.budget)
            records, complete = batch.to_runs(report.log.records), finished & ~progress.diverged
            self._take_records(batch, rows, records, complete, keeping_latest)
            marker.steps[rows], marker.episodes[rows] = progress.steps, progress.episodes
            marker.diverged[rows], marker.finished[rows] = progress.diverged, finished

    def _take_episodes(self, rows: np.ndarray, names: list[str], log: np.ndarray) -> None:
        if not rows.size:
            return
        log = log.reshape(-1, log.shape[-1])
        ended = np.flatnonzero(log[:, 1] > 0)
        run, sums = ended // (len(log) // len(rows)), log.take(ended, axis=0)
        values = {"episode_return": sums[:, 0], "episode_length": sums[:, 1]}
        values |= {f"episode_{name}": sums[:, 2 + index] / sums[:, 1] for index, name in enumerate(names)}
        position = self._writer.marker.episodes[rows[run]]
        if sums.shape[1] > 2 + len(names):  # they are numbered, and some may be ahead of the marker's count
            position += (sums[:, -1].astype(int) - position) % NUMBER_PERIOD
        else:
            position += _rank_within(run)
        if run.size:
            self._writer.append("episode", rows[run], position, values)

    def _take_records(
        self, batch: Batch, rows: np.ndarray, records: Any, complete: np.ndarray, keeping_latest: bool
    ) -> None:
        marker = self._writer.marker
        run, record = np.nonzero((records.stop > records.first) & records.measurement.finite)
        if not run.size:
            return
        first, stop, (values, policies, _) = jax.tree.map(lambda leaf: leaf[run, record], records)
        if (solver := batch.template.env.solver()) is not None:
            closing = _last_of_each(run) & complete[run]
            final = _exactly(policies["final"][closing])
            marker.final("exact_return")[rows[run[closing]]] = solver.exact_returns(final)
            if "greedy" in policies:
                greedy = _exactly(policies["greedy"])
                gammas = np.array([setup.agent.gamma for setup in batch.setups])[batch.setup_index[run]]
                values["eval_return"] = np.float32(solver.exact_returns(greedy))
                values["true_value"] = np.float32(solver.exact_values(greedy, gammas))

        values = {name: series for name, series in values.items() if name not in self._program.sweep.axes}
        for name in [name for name, series in values.items() if series.ndim > 1]:
            values |= zip(
                (lagged_name(name, lag) for lag in batch.template.lags), values.pop(name).T, strict=True
            )

        if keeping_latest:
            for name, series in values.items():
                stored = marker.latest(name)[rows[run]]
                values[name] = np.where(np.isfinite(stored) & ~np.isnan(series), stored, series)

        # A rollout that spans several multiples of `probe_every` gives them all its measurement.
        each = np.repeat(np.arange(len(run)), stop - first)
        self._writer.append(
            "step",
            rows[run[each]],
            first[each] + _rank_within(each),
            {name: series[each] for name, series in values.items()},
        )
        np.maximum.at(marker.measurements, rows[run], stop)
        newest = _last_of_each(run)
        for name, series in values.items():
            marker.latest(name)[rows[run[newest]]] = series[newest]
            known = ~np.isnan(series)
            latest = _last_of_each(run[known])
            marker.final(name)[rows[run[known][latest]]] = series[known][latest]


def _exactly(probabilities: np.ndarray) -> np.ndarray:
    """In float64, and summing to 1 there: over many steps, a float32 remainder would grow."""
    return probabilities / probabilities.sum(-1, keepdims=True, dtype=float)


def _rank_within(sorted_keys: np.ndarray) -> np.ndarray:
    """0, 1, 2, ... along each stretch of equal keys."""
    counts = np.bincount(sorted_keys)
    return np.arange(len(sorted_keys)) - np.repeat(np.cumsum(counts) - counts, counts)


def _last_of_each(sorted_keys: np.ndarray) -> np.ndarray:
    return np.diff(sorted_keys, append=-1) != 0
