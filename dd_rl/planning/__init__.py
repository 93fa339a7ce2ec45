"""Which runs train together, in what shape, on which worker and in which wave."""
