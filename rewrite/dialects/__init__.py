"""One folder for each dialect: its format, ops, runtime, test recipes and packs."""

#: The settings that `rewrite test` and pytest also take as flags, each with its help.
SETTING_FLAGS = {"opset": "the ONNX opset (the newest that runs)"}

#: Which dialect to ask first about a file, so that the others' libraries need not be imported.
SUFFIXES = {".onnx": "onnx", ".pdmodel": "paddle", ".pt2": "torch"}
