"""What each job of a cluster asks for, checked before anything is submitted."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from dd_rl.errors import InputError
from dd_rl.planning.resources import parse_memory
from dd_rl.settings import divide_up

_TIME = re.compile(r"(?:(\d{1,4})-)?(\d{1,6})(?::(\d\d?))?(?::(\d\d?))?")
_SHORTEST_MINUTES = 3
_USUAL_MEMORY, _LEAST_BYTES = "8GiB", 10**9
_OURS = ("array", "signal", "output", "error", "nodes", "ntasks", "ntasks-per-node", "no-requeue")
_HAS_AN_OPTION = ("time", "cpus-per-task", "mem")
_MEMORY_EACH = ("mem-per-cpu", "mem-per-gpu")


def _minutes(text: str) -> int:
    """SLURM's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if match := _TIME.fullmatch(text.strip()):
        days, *clock = match.groups()
        units = (3600, 60, 1) if days or clock[2] else (60, 1, 0)
        seconds = 86400 * int(days or 0) + sum(
            int(each or 0) * unit for each, unit in zip(clock, units, strict=True)
        )
        if divide_up(seconds, 60) >= _SHORTEST_MINUTES:
            return divide_up(seconds, 60)
    raise InputError(
        f"--time {text}: should be at least {_SHORTEST_MINUTES} minutes, "
        "as minutes, hours:minutes:seconds or days-hours"
    )


@dataclass(frozen=True)
class Request:
    """What each job asks for."""

    minutes: int
    cpus: int
    gpus: int
    memory: int
    options: dict[str, str | bool]
    memory_is_chosen: bool = True  # by the user; or else `memory` is only the least to ask for

    @classmethod
    def of(
        cls,
        time: str,
        cpus: int,
        gpus: int,
        memory: str | None,
        named: Mapping[str, str | None],
        others: Sequence[str],
    ) -> Self:
        """Check the options of `dd-rl submit`.

        Args:
            time: The limit, as SLURM takes it.
            cpus: How many cores.
            gpus: How many GPUs.
            memory: A size with its unit, or None if it was not given.
            named: Options of sbatch that the command also has, with None for those not given.
            others: Any more, each as KEY=VALUE.
        """
        options: dict[str, str | bool] = {key: value for key, value in named.items() if value}
        for text in others:
            key, equals, value = text.removeprefix("--").partition("=")
            if not re.fullmatch(r"[a-z][a-z-]*", key) or key in _OURS:
                raise InputError(
                    f"--sbatch {text}: should be KEY=VALUE, for an option that dd-rl does not set"
                )
            if key in _HAS_AN_OPTION:
                raise InputError(f"--sbatch {text}: use --{key}")
            options[key] = value if equals else True
        for key, setting in options.items():
            if not str(setting).isprintable():  # a line break would start a command in the job's script
                raise InputError(f"--{key} {setting!r}: should be one line of text")
        chosen = memory is not None or bool(options.keys() & _MEMORY_EACH)
        return cls(_minutes(time), cpus, gpus, _memory(memory, options, cpus, gpus), options, chosen)

    def sbatch_options(self) -> dict[str, str | bool]:
        """Those that submitit is not given by name."""
        options: dict[str, str | bool] = {"requeue": True, **self.options}
        if not options.keys() & _MEMORY_EACH:  # SLURM takes only one way
            options["mem"] = f"{divide_up(self.memory, 1 << 20)}M"
        return options


def _memory(given: str | None, options: Mapping[str, str | bool], cpus: int, gpus: int) -> int:
    """A job's bytes, in whichever of SLURM's three ways they were asked for."""
    ways = {f"--sbatch {key}={options[key]}": key for key in _MEMORY_EACH if key in options}
    if given is not None or not ways:
        ways[f"--memory {_USUAL_MEMORY if given is None else given}"] = "mem"
    if len(ways) > 1:
        raise InputError(f"{' and '.join(ways)} each set a job's memory; give only one")
    ((way, key),) = ways.items()
    if key == "mem":
        size = parse_memory(_USUAL_MEMORY if given is None else given) or 0
    elif each := re.fullmatch(r"(\d{1,12})(?:([KMGT])B?)?", str(options[key]).upper()):
        unit = 1024 ** (1 + "KMGT".index(each[2] or "M"))
        size = int(each[1]) * unit * (cpus if key == "mem-per-cpu" else max(1, gpus))
    else:
        raise InputError(f"{way}: should be a size as SLURM takes it, such as 2G or 500M")
    if size < _LEAST_BYTES:
        raise InputError(f"{way}: a job needs at least 1GiB in all")
    return size
