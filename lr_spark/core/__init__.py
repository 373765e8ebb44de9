"""Blocks, the loss, the penalty and the objective: arithmetic that knows nothing of files or Spark."""
