"""The `rankloom` command, and what a step's container runs."""
