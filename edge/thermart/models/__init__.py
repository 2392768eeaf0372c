"""Trained networks, run by ONNX Runtime."""
