"""One run's loop, and everything that makes many of it."""
