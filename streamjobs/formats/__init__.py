"""Messages and files in, records out."""
