"""What runs in the timed processes. The peers import nothing of dd-rl's."""
