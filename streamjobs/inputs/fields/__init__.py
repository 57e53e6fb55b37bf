"""What a record's fields mean, whether a message or a file held it."""
