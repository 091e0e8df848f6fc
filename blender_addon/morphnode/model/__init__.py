"""The `.morph` file, its graphs in ONNX Runtime, and the default model."""
