"""The open models that ship with Habitus, and their weights."""
