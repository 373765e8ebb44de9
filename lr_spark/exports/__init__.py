"""The model for other systems: SQL and ONNX."""
