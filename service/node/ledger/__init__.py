"""The record of every study, result and delivery, in SQLite or PostgreSQL."""
