"""Takes the place of the features and train steps, in a run that keeps the live weights."""
