"""Writing a model as one ONNX file."""
