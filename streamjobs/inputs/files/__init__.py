"""Files, of every kind."""
