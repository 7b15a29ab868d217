"""Logs of whole lists: regrouping, replay, and the model families that use them."""
