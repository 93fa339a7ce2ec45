"""One HTML page for a sweep, finished or not."""
