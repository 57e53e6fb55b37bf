"""The worker: a Faust app with two agents, and what each keeps for a partition."""
