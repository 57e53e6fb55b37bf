"""Messages and files become events."""
