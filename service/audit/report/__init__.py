"""The page that sums up an audit. Its tallies take one study at a time, and keep none."""
