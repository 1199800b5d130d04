"""The QC dashboard, the JSON API and the metrics. They run in the node's process."""
