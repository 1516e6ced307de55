"""What the tester needs to build valid ONNX ops."""
