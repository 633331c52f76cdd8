"""What the operator sees: the log, the metrics and the spans."""
