"""What a worker stores, as named entries."""
