"""Live curves in other tools. Each logger is a process that follows the results folder.

It sends only what has been saved. So a run that is killed and resumed never takes a point back, and training
never waits for a logger's library, disk or network.
"""
