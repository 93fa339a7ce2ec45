"""What is known of optax's optimisers by name. A name that no list here holds gets the cautious treatment."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

_ADAM = {"b1": 0.9, "b2": 0.999, "eps": 1e-8, "eps_root": 0.0, "mu_dtype": None, "nesterov": False}
_MOMENTUM = {"momentum": None, "nesterov": False}
# The arguments and defaults of the basic four are written out, so that checking them needs no JAX.
BASIC: dict[str, dict[str, Any]] = {
    "adam": _ADAM,
    "adamw": {**_ADAM, "weight_decay": 0.01, "mask": None},
    "sgd": {**_MOMENTUM, "accumulator_dtype": None},
    "rmsprop": {
        **_MOMENTUM,
        "decay": 0.9,
        "eps": 1e-8,
        "initial_scale": 0.0,
        "eps_in_sqrt": True,
        "centered": False,
        "bias_correction": False,
    },
}

# Each weight's step depends on that weight alone, and is zero while it and its gradient are.
# So padding a network changes nothing.
ELEMENTWISE = frozenset(
    {*BASIC, "adabelief", "adadelta", "adagrad", "adamax", "adamaxw", "adan", "amsgrad", "lion", "nadam"}
    | {"nadamw", "optimistic_adam", "optimistic_adam_v2", "optimistic_gradient_descent", "radam", "rprop"}
    | {"sign_sgd", "signum", "yogi", "acprop", "ademamix", "adopt", "cocob", "madgrad", "simplified_ademamix"}
)
# Each array's step depends on that array alone. So a state for each layer changes nothing.
ARRAYWISE = ELEMENTWISE | {"adafactor", "fromage", "lamb", "lars", "muon", "novograd", "sm3"}

_NEEDS_LOSS = "needs the value of the loss, and optimisers here get only its gradient"
_TWO_SETS = "trains one set of parameters and evaluates another, and a run has only one"
REFUSED = {
    "lbfgs": "searches along a line, for which it must evaluate the loss itself",
    "polyak_sgd": _NEEDS_LOSS,
    "momo": _NEEDS_LOSS,
    "momo_adam": _NEEDS_LOSS,
    "sophia": "needs the Hessian of the loss, and optimisers here get only its gradient",
    "dpsgd": "needs a gradient for each row of the batch, and optimisers here get only their mean",
    "sam": "needs a second gradient of the same batch, and optimisers here get only one",
    "lookahead": _TWO_SETS,
    "schedule_free": _TWO_SETS,
    "schedule_free_adamw": _TWO_SETS,
    "schedule_free_sgd": _TWO_SETS,
}


@cache
def optax_optimizers() -> dict[str, Callable[..., Any]]:
    """Those of `optax` and `optax.contrib` by name, with the refused ones."""
    import optax

    exported = vars(optax.contrib) | vars(optax)
    return {
        name: each for name, each in sorted(exported.items()) if name in REFUSED or _is_optimizer(name, each)
    }


def _is_optimizer(name: str, exported: Any) -> bool:
    if name.startswith(("_", "scale_by_")) or isinstance(exported, type):
        return False
    is_function = inspect.isfunction(getattr(exported, "func", exported))  # `nadam` is a partial
    return is_function and "learning_rate" in inspect.signature(exported).parameters


def name_in_optax(function: Any) -> str | None:
    return next((name for name, each in optax_optimizers().items() if each is function), None)


def written_name(function: Any) -> str | None:
    """The `name` that picks this function of optax's, with optax's defaults rather than ours."""
    name = name_in_optax(function)
    return f"optax:{name}" if name in BASIC else name
