"""A synthetic study, and its trip through a real node."""
