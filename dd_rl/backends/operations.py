"""What traced code holds, as far as that decides how it is best compiled."""

import math
from typing import NamedTuple

from jax.extend.core import Jaxpr, JaxprEqn, jaxprs_in_params

from dd_rl.backends.product import ARRANGED


class Operations(NamedTuple):
    """A summary of a jaxpr and of all those within it.

    Args:
        total: How many operations there are. A loop's body counts once, and a function for each call.
        largest_product: The multiply-adds of the largest convolution or plain matrix product. Those that
            were arranged for the device, by `Backend.product`, do not count.
    """

    total: int
    largest_product: int


def operations_in(jaxpr: Jaxpr) -> Operations:
    """Look through `jaxpr`, and once through each function that it calls."""
    known: dict[Jaxpr, Operations] = {}

    def visit(jaxpr: Jaxpr) -> Operations:
        if jaxpr not in known:
            total, largest = len(jaxpr.eqns), 0
            for equation in jaxpr.eqns:
                inner = [visit(each) for each in jaxprs_in_params(equation.params)]
                total += sum(each.total for each in inner)
                size = max([_multiply_adds(equation), *(each.largest_product for each in inner)])
                if size > largest and ARRANGED not in str(equation.source_info.name_stack):
                    largest = size
            known[jaxpr] = Operations(total, largest)
        return known[jaxpr]

    return visit(jaxpr)


def _multiply_adds(equation: JaxprEqn) -> int:
    if equation.primitive.name not in ("dot_general", "conv_general_dilated"):
        return 0
    left, right, result = (each.aval.shape for each in (*equation.invars, *equation.outvars))  # type: ignore[attr-defined]
    dimensions = equation.params["dimension_numbers"]
    if equation.primitive.name == "conv_general_dilated":
        output_channels = right[dimensions.rhs_spec[0]]
        return math.prod(result) * math.prod(right) // output_channels
    (summed_axes, _), (batch_axes, _) = dimensions
    if len(result) == len(batch_axes):  # of two vectors, which have nothing to transpose
        return 0
    return math.prod(result) * math.prod(left[axis] for axis in summed_axes)
