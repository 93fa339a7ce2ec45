"""Reading a results dataset: its axes, its runs and what its variables mean; and exporting it."""
