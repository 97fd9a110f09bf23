"""The models that a user names: from Hugging Face, in an ONNX file, or from a function."""
