"""A window's transactions: as bytes, as item ids, and as a file."""
