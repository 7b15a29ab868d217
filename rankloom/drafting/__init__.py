"""`rankloom init`: a first config, guessed from a sample of the logs."""
