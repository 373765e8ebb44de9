"""From a source to a fitted model, wherever the blocks live. The job and every Python front call this."""
