"""The fitted model: its file format, scoring and metrics."""
