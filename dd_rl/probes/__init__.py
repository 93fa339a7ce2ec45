"""Measurements of a run's state, which never feed back into training."""
