"""Fit models to a site: train one on its archive, or calibrate one on its results."""
