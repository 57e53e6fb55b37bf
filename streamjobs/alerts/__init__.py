"""When alerts fire and resolve."""
