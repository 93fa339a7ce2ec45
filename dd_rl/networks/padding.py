"""Padding networks of one family to a shape that they can share."""

from collections.abc import Sequence

from dd_rl.networks.settings import Network
from dd_rl.networks.shapes import Extent


def envelope(networks: Sequence[Network]) -> Network:
    """The smallest network that holds each of `networks`, which are of one family."""
    depth = max(len(each.hidden) for each in networks)
    sizes = {
        "channels": [each.channels or () for each in networks],
        "hidden": [_widths(each, depth) for each in networks],
    }
    widest = {key: tuple(map(max, zip(*each, strict=True))) for key, each in sizes.items()}
    sides = {side: envelope([getattr(each, side) for each in networks]) for side in networks[0].sides()}
    return networks[0].model_copy(update=widest | sides)


def extent_of(network: Network, padded: Network) -> Extent:
    """The part of `padded` that `network` fills, in plain integers."""
    sides = {side: extent_of(own, getattr(padded, side)) for side, own in network.sides().items()}
    return Extent(network.channels or (), _widths(network, len(padded.hidden)), len(network.hidden), sides)


def _widths(network: Network, depth: int) -> tuple[int, ...]:
    return network.hidden + network.hidden[-1:] * (depth - len(network.hidden))
