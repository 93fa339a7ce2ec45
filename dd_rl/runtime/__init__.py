"""The host: driving the program, recording it, stopping it, and clusters."""
