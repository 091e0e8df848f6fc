"""ONNX export and its verification, and the extension builder."""

import morphnode  # noqa: F401  It disables ONNX Runtime's telemetry, and so must be imported first.
