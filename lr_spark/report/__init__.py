"""The model for people and for other systems: the HTML report, SQL and ONNX."""
