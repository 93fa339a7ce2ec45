"""What a user takes away from a sweep, finished or not: one HTML page, tables and exports."""
