"""Recipes that train and evaluate the built-in models. They need the `train` extra."""
