"""Asks an installed PaddlePaddle 2.6 for its ops, and writes the dialect's ops.json.

    python tools/paddle_ops.py

Each op has [inputs, outputs, attributes, version], or null if it declares none (as gradient ops
do). A port ends in `*` if it holds a list, in `~` if it is a by-product and in `?` if it is
optional. An attribute is [type, default], with a third item if Paddle calls it extra.
"""

import json
from pathlib import Path

from paddle.base import core, framework
from paddle.base.proto.framework_pb2 import ProgramDesc

TARGET = Path(__file__).resolve().parents[1] / "rewrite/dialects/paddle/ops.json"
SHARED = {"op_role", "op_role_var", "op_namescope", "op_callstack", "op_device", "with_quant_attr"}


def ports(side):
    return [p.name + "*" * p.duplicable + "~" * p.intermediate + "?" * p.dispensable for p in side]


def storable(value):
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return None


def extra_attributes(op_type):
    """No proto lists their types, so they are read from a program that holds their defaults."""
    defaults, program = core.get_op_extra_attrs(op_type), core.ProgramDesc()
    op = program.block(0).append_op()
    op.set_type(op_type)
    for name, value in defaults.items():
        op._set_attr(name, value)
    (written,) = ProgramDesc.FromString(program.serialize_to_string()).blocks[0].ops
    types = {attr.name: attr.type for attr in written.attrs}
    return {name: [types[name], storable(value), "extra"] for name, value in defaults.items()}


def versions():
    """The highest that Paddle 2.4 or 2.6 writes. The later one dropped some."""
    found = {}
    for legacy in (False, True):
        saved = ProgramDesc.FromString(core.ProgramDesc().serialize_to_string(legacy))
        for pair in saved.op_version_map.pair:
            found[pair.op_name] = max(pair.op_version.version, found.get(pair.op_name, 0))
    return found


def describe(proto, version):
    defaults = core.get_op_attrs_default_value(proto.type.encode())
    attrs = extra_attributes(proto.type)
    attrs |= {attr.name: [attr.type, storable(defaults.get(attr.name))] for attr in proto.attrs}
    own = {name: attrs[name] for name in sorted(attrs.keys() - SHARED)}
    return [ports(proto.inputs), ports(proto.outputs), own, version]


def main():
    ops, known = dict.fromkeys(core.get_all_op_names()), versions()
    ops |= {p.type: describe(p, known.get(p.type, 0)) for p in framework.get_all_op_protos()}
    lines = (f'"{name}":{json.dumps(ops[name], separators=(",", ":"))}' for name in sorted(ops))
    TARGET.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
