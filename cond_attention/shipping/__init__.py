"""A trained model for those who do not have this package: as ONNX, and over HTTP."""
