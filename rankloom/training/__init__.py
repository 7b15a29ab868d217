"""From encoded rows to weights, for the train step and for experiments alike."""
