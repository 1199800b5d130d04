"""A whole archive through the same analysis as the node."""
