"""Statistics over seeds, the test for double descent, and the summary table."""
