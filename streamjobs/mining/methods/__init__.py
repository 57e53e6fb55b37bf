"""The ways to get from one slide's result to the next."""
