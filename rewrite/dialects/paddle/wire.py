"""As much of ProgramDesc's wire format as the dialect looks at.

The messages live in a private descriptor pool, so they cannot clash with Paddle's own. Fields that
are not listed survive as unknown fields. Ops, variables and attributes are declared as bytes: each
is parsed only if needed, and is written back as it came unless a rule changed it.
"""

from __future__ import annotations

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_MESSAGES = {
    "Program": "1 Block* blocks, 4 bytes version, 5 Versions versions",
    "Versions": "1 VersionOfOp* ops",
    "VersionOfOp": "1 string type, 2 Version version",
    "Version": "1 int32 number",
    "Block": "1 int32 index, 2 int32 parent, 3 bytes* variables, 4 bytes* ops, 5 int32 forward",
    "Op": "1 Port* inputs, 2 Port* outputs, 3 string type, 4 bytes* attrs",
    "Port": "1 string name, 2 string* variables",
    "Attribute": (
        "1 string name, 2 int32 kind, 3 int32 int, 4 float float, 5 bytes string, 6 int32* ints, "
        "7 float* floats, 8 bytes* strings, 10 bool bool, 11 bool* bools, 12 int32 block, "
        "13 int64 long, 14 int32* blocks, 15 int64* longs, 16 double* doubles, 17 bytes variable, "
        "18 bytes* variables, 19 double double, 20 Scalar scalar, 21 Scalar* scalars"
    ),
    "Scalar": "1 int32 kind, 2 bool bool, 3 int64 long, 4 double double",
    "Variable": (
        "1 string name, 2 Type type, 3 bool persistable, 4 bool is_data, 5 bool is_parameter, "
        "6 bool stop_gradient"
    ),
    "TypeOfVariable": "2 bytes type",
    "Type": "1 int32 kind, 2 Tensor rows, 3 Levelled dense, 4 Levelled array",
    "Levelled": "1 Tensor tensor, 2 int32 levels",
    "Tensor": "1 int32 dtype, 2 int64* dims",
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="wire.proto", package="wire", syntax="proto2")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, kind, label in map(str.split, fields.split(",")):
            field = message.field.add(name=label, number=int(number))
            field.label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            if kind[0].isupper():
                field.type, field.type_name = field.TYPE_MESSAGE, f".wire.{kind.rstrip('*')}"
            else:
                field.type = getattr(field, f"TYPE_{kind.rstrip('*').upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    find = pool.FindMessageTypeByName
    return {name: message_factory.GetMessageClass(find(f"wire.{name}")) for name in _MESSAGES}


_CLASSES = _classes()
Program: Any = _CLASSES["Program"]
Block: Any = _CLASSES["Block"]
Op: Any = _CLASSES["Op"]
Attribute: Any = _CLASSES["Attribute"]
Variable: Any = _CLASSES["Variable"]
TypeOfVariable: Any = _CLASSES["TypeOfVariable"]
Type: Any = _CLASSES["Type"]

#: The name that stands in a port for a variable that is left out.
ABSENT = "@EMPTY@"

DTYPES = {0: "bool", 1: "i16", 2: "i32", 3: "i64", 4: "f16", 5: "f32", 6: "f64"}
DTYPES |= {20: "u8", 21: "i8", 22: "bf16", 23: "c64", 24: "c128"}
DTYPE_CODES = {name: code for code, name in DTYPES.items()}
