"""Networks: their settings, shapes, parameters and functions."""

from dd_rl.networks.shapes import Head, Network, Table, Vector

__all__ = ["Head", "Network", "Table", "Vector"]
