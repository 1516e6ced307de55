"""What PyTorch's schemas say of an op. An op's type names its overload: `aten.add.Tensor`."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch
from attrs import frozen

# No public API gives an op's schema, or lists the ops.
from torch._ops import OpOverload

from rewrite.dialects.torch.attributes import spelled
from rewrite.ir.op_spec import Attr, OpSpec, Port

#: Their ops do no more than their schemas and `memory.py` say.
STANDARD = ("aten", "prims")
#: What computes with sizes that are known only at run time. All their arguments are operands.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module, names in {
        operator: "abs add and_ eq floordiv ge gt le lshift lt mod mul ne neg not_ or_ pos pow "
        "rshift sub truediv xor",
        math: "ceil floor trunc",
        torch: "sym_float sym_int sym_ite sym_max sym_min sym_not sym_sqrt",
    }.items()
    for name in names.split()
}
#: Schemas give these defaults as numbers.
_ENUM_DEFAULTS = {("ScalarType", 4): "i64", ("MemoryFormat", 0): "contiguous_format"}
_KINDS = {"List[int]": "ints", "number": "float", "List[float]": "floats"}
_TENSORS = {"Tensor": False, "List[Tensor]": True, "List[Optional[Tensor]]": True}


@frozen
class Argument:
    name: str
    #: Such as `int`, `List[int]` or `ScalarType`.
    kind: str
    optional: bool
    has_default: bool
    default: Any
    keyword_only: bool
    is_tensor: bool
    many: bool
    is_written: bool
    #: The alias sets that it is in. A result in one of them is a view of it.
    aliases: frozenset[str]


@frozen(eq=False)
class Signature:
    target: OpOverload
    arguments: Sequence[Argument]
    returns: Sequence[Argument]
    tensors: Sequence[Argument]
    spec: OpSpec
    #: It is made of other ops, so its schema need not tell whether it returns an operand.
    is_composite: bool
    is_standard: bool

    @property
    def has_one_result(self) -> bool:
        return len(self.returns) == 1 and not self.returns[0].many


def _argument(formal: Any) -> Argument:
    kind, info = str(formal.real_type), formal.alias_info
    optional = kind.startswith("Optional[")
    kind = kind.removeprefix("Optional[")[:-1] if optional else kind
    default = spelled(formal.default_value)
    default = _ENUM_DEFAULTS.get((kind, default), default)
    return Argument(
        formal.name,
        kind,
        optional,
        formal.has_default_value(),
        default,
        formal.kwarg_only,
        kind in _TENSORS,
        _TENSORS.get(kind, False),
        bool(info and info.is_write),
        frozenset((info.before_set or {"*"}) if info else ()),
    )


def _spec(arguments: Sequence[Argument], returns: Sequence[Argument]) -> OpSpec:
    operands = [
        Port(each.name, each.optional, each.many, type_var="T" if _is_data(each) else "")
        for each in arguments
        if each.is_tensor
    ]
    results = [Port(each.name, optional=at > 0, many=each.many) for at, each in enumerate(returns)]
    attrs = {
        each.name: Attr(
            _KINDS.get(each.kind, each.kind),
            each.default,
            required=not each.has_default and not each.optional,
            minor=each.name in ("cudnn_enabled", "pin_memory", "non_blocking", "implicit"),
        )
        for each in arguments
        if not each.is_tensor
    }
    return OpSpec(operands, results, attrs)


def _is_data(tensor: Argument) -> bool:
    return not re.search("ind(ex|ices)|mask|condition|target", tensor.name)


def _packet(name: str) -> Any:
    space, _, op = name.partition(".")
    is_name = space.isidentifier() and op.isidentifier() and not space.startswith("__")
    found = getattr(getattr(torch.ops, space, None), op, None) if is_name else None
    return found if hasattr(found, "overloads") else None


_signatures: dict[str, Signature] = {}


def signature(op_type: str) -> Signature | None:
    """A miss is not remembered, since a custom op may be registered later."""
    found = _signatures.get(op_type)
    if found is None and op_type.count(".") == 2:
        name, _, overload = op_type.rpartition(".")
        if (packet := _packet(name)) is not None and overload in packet.overloads():
            found = _signatures[op_type] = _signature(getattr(packet, overload))
    return found


def _signature(target: OpOverload) -> Signature:
    arguments, returns = (
        tuple(map(_argument, side)) for side in (target._schema.arguments, target._schema.returns)
    )
    key = torch.DispatchKey.CompositeImplicitAutograd
    return Signature(
        target,
        arguments,
        returns,
        tuple(each for each in arguments if each.is_tensor),
        _spec(arguments, returns),
        target.name() in _dispatched() and target.has_kernel_for_dispatch_key(key),
        target.namespace in STANDARD,
    )


@cache
def _dispatched() -> frozenset[str]:
    return frozenset(torch._C._dispatch_get_all_op_names())


def overloads(name: str) -> Sequence[str]:
    """The usual one first. Left out are those with `out=`, and TorchScript's for Python's types."""
    packet = _packet(name) if name.count(".") == 1 and name not in FUNCTIONS else None
    if packet is None:
        return (name,)
    found = {f"{name}.{each}": signature(f"{name}.{each}") for each in packet.overloads()}
    usable = {
        op_type: known
        for op_type, known in found.items()
        if known
        and (not known.is_standard or known.target.name() in _dispatched())
        and not any(each.is_written and each.keyword_only for each in known.arguments)
    }
    return sorted(usable, key=lambda each: _rank(each, usable)) or list(found)


def _rank(op_type: str, known: Mapping[str, Signature]) -> tuple[bool, int]:
    return not op_type.endswith((".default", ".Tensor")), len(known[op_type].arguments)


def any_signature(op_type: str) -> Signature | None:
    return signature(op_type) or signature(overloads(op_type)[0])


@cache
def op_names() -> Sequence[str]:
    """With no overload, as rules mostly write them."""
    names = (name.replace("::", ".").split(".")[:2] for name in _dispatched())
    return sorted({*FUNCTIONS, *(".".join(name) for name in names if name[0] in STANDARD)})
