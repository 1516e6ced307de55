"""Between an op's operands and attributes, and the arguments of PyTorch's call."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from rewrite.dialects.torch.attributes import NONE, spelled, unspelled
from rewrite.dialects.torch.schemas import FUNCTIONS, Argument, Signature, overloads, signature
from rewrite.ir.dialect import Call
from rewrite.ir.graph import Op, Ports, Value, ports_of
from rewrite.ir.refusal import Refusal


@lru_cache(maxsize=4096)
def ports_for(known: Signature, counts: tuple[int, ...]) -> Ports:
    return ports_of(zip((each.name for each in known.tensors), counts, strict=True))


def taken_apart(
    known: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[list[Any], Ports, dict[str, Any]]:
    """The tensor arguments in a row, their ports, and the others that are not at their default."""
    operands, counts, attrs = list[Any](), list[int](), dict[str, Any]()
    for at, formal in enumerate(known.arguments):
        if at >= len(args) and formal.name not in kwargs:
            data = None
            if not formal.is_tensor:
                continue
        else:
            data = args[at] if at < len(args) else kwargs[formal.name]
        if formal.is_tensor:
            held = list(data or ()) if formal.many else [data]
            operands += held
            counts.append(len(held))
        elif data is None:
            attrs |= {} if formal.default is None else {formal.name: NONE}
        elif type(data := spelled(data)) is not type(formal.default) or data != formal.default:
            attrs[formal.name] = data
    while operands and operands[-1] is None:
        operands.pop()
    return operands, ports_for(known, tuple(counts)), attrs


def put_together(
    op: Op, known: Signature, stand_in: Callable[[Value], Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """Positional arguments go as far as the last that is given, as PyTorch's tracers write them."""
    args, kwargs, given = list[Any](), dict[str, Any](), 0
    for formal in known.arguments:
        if formal.is_tensor:
            held = [value and stand_in(value) for value in op.input(formal.name)]
            data, is_given = held if formal.many else (held or [None])[0], bool(held)
            is_given &= data is not None
        else:
            is_given = formal.name in op.attrs
            data = _attribute(op.attrs.get(formal.name, formal.default), formal, stand_in)
        if not formal.keyword_only:
            args.append(data)
            given = len(args) if is_given or not formal.has_default else given
        elif is_given or not formal.has_default:
            kwargs[formal.name] = data
    return tuple(args[:given]), kwargs


def _attribute(data: Any, formal: Argument, stand_in: Callable[[Value], Any]) -> Any:
    if type(data) is tuple:
        return [stand_in(item) if type(item) is Value else item for item in data]
    return stand_in(data) if type(data) is Value else unspelled(data, formal.kind)


def resolve(call: Call, labels: Collection[str]) -> Call:
    """The first overload that takes these operands and attributes. `labels` are no arguments."""
    if call.type in FUNCTIONS:
        return call
    options = [known for each in overloads(call.type) if (known := signature(each))]
    if not options:
        raise Refusal(f"{call.type} has no schema, so it cannot be made; is its library imported?")
    faults = []
    for known in options:
        try:
            _check_attributes(known, call.attrs, labels)
            operands, ports = _laid_out(known, call)
        except ValueError as error:
            faults.append(f"{known.target} {error}")
        else:
            return Call(str(known.target), operands, ports, call.attrs)
    raise Refusal("; ".join(faults[:4]))


def _check_attributes(known: Signature, attrs: Mapping[str, Any], labels: Collection[str]) -> None:
    formals = {each.name: each for each in known.arguments if not each.is_tensor}
    for name in attrs.keys() - formals.keys() - set(labels):
        raise ValueError(f"has no attribute `{name}`")
    for name in sorted(known.spec.required - attrs.keys()):
        raise ValueError(f"needs the attribute `{name}`")
    for name in attrs.keys() & formals.keys():
        data, kind = attrs[name], formals[name].kind
        if type(data) is tuple and not kind.startswith("List"):
            raise ValueError(f"takes no list as `{name}`")
        if isinstance(data, str):
            try:
                unspelled(data, kind)
            except (ValueError, RuntimeError) as error:
                raise ValueError(f"cannot take `{name}`: {error}") from None


def _laid_out(known: Signature, call: Call) -> tuple[list[Value | None], Ports]:
    given, formals = list(call.operands), known.tensors
    if call.ports:
        for name in call.ports.keys() - {each.name for each in formals}:
            raise ValueError(f"has no operand `{name}`")
        held = [given[call.ports.get(each.name, slice(0))] for each in formals]
    else:
        lists = sum(each.many for each in formals)
        length, odd = divmod(max(len(given) - len(formals) + lists, 0), lists or 1)
        if odd or (length and not lists):
            raise ValueError(f"cannot take {len(given)} operands")
        rest = iter(given)
        held = [[next(rest, None) for _ in range(length if x.many else 1)] for x in formals]
    for formal, values in zip(formals, held, strict=True):
        if not formal.many:
            values += [None] * (not values)
            if len(values) > 1 or not (values[0] or formal.optional):
                raise ValueError(f"needs one tensor as `{formal.name}`")
    operands = [value for values in held for value in values]
    while operands and operands[-1] is None:
        operands.pop()
    return operands, ports_for(known, tuple(map(len, held)))
