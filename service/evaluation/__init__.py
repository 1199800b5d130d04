"""Measure models against the truth: the built-in ones on public data, any on a site's own."""
