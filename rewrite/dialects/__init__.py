"""One folder for each dialect: its format, ops, runtime, test recipes and packs."""

#: The settings that `rewrite test` and pytest also take as flags, each with its help.
SETTING_FLAGS = {"opset": "the ONNX opset (the newest that runs)"}
