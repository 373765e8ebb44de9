"""The one way from files to Arrow batches: list them, unite their columns, cut them into shares, and read."""
