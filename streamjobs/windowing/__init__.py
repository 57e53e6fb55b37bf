"""State machines that turn events into slides. They are handed the time and do no I/O."""
