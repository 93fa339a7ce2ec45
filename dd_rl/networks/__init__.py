"""Networks: their settings, shapes, parameters and functions."""

from dd_rl.networks.settings import Network
from dd_rl.networks.shapes import Head, Table, Vector

__all__ = ["Head", "Network", "Table", "Vector"]
