"""Makes a trained model usable without this package, as an ONNX file or over HTTP."""
