"""The gRPC client: from a caller's values to tensors, and back."""
