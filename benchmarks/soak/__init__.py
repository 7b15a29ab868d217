"""Unattended nights with troubles, judged on what the server answers."""
