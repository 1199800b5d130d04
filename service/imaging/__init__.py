"""Files to stacks to volumes, and the values that headers claim."""
