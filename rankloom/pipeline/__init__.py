"""The list of steps, the ways to run it, and the report of a run."""
