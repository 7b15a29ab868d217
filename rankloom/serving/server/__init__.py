"""A local stand-in for TF Serving."""
