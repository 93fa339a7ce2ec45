"""A sweep's folder of results. `docs/format.md` describes it. Reading metrics never imports JAX."""
