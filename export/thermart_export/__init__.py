"""Export of trained networks to ONNX, and the study of the paper."""
