"""Kafka messages, in every format."""
