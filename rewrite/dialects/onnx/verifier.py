"""Why a model's opset does not allow an op."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from rewrite.dialects.onnx import attributes
from rewrite.dialects.onnx.schemas import (
    Opsets,
    VersionedSpec,
    history,
    split_type,
    standard_domains,
)
from rewrite.ir.equality import is_array
from rewrite.ir.graph import Op
from rewrite.ir.op_spec import Port, port_at
from rewrite.runtime.arrays import dtype_of

_ABSENT = ""


def verify_op(op: Op, opsets: Opsets) -> str | None:
    known = opsets.spec(op.type)
    if known is None or known.schema.deprecated:
        return _lacking(op.type, opsets) or _attributes(op, None)
    dtypes = tuple([value.type.dtype if value else _ABSENT for value in op.operands])
    results = tuple([None if value else _ABSENT for value in op.results])
    fault = _values(known, dtypes, results)
    if fault is None and (op.attrs or known.required):
        fault = _attributes(op, known)
    return fault and f"in opset {opsets.version(op.type)}, {op.type} {fault}"


def _lacking(op_type: str, opsets: Opsets) -> str | None:
    if split_type(op_type)[0] not in standard_domains():
        return None
    version = opsets.version(op_type)
    later = [s.since_version for s in history().get(op_type, ()) if not s.deprecated]
    first = min((since for since in later if since > version), default=None)
    return f"opset {version} has no {op_type}" + (f"; it came in opset {first}" if first else "")


@lru_cache(maxsize=4096)
def _values(
    known: VersionedSpec, operands: tuple[str | None, ...], results: tuple[str | None, ...]
) -> str | None:
    schema = known.schema
    for noun, given, least, most in (
        ("input", operands, schema.min_input, schema.max_input),
        ("output", results, schema.min_output, schema.max_output),
    ):
        if not least <= len(given) <= most:
            bound, count = ("least", least) if len(given) < least else ("most", most)
            return f"has at {bound} {count} {noun}{'s' * (count != 1)}, not {len(given)}"
    return _dtypes(known.operands, operands) or _dtypes(known.results, results)


def _dtypes(parameters: Sequence[Port], dtypes: Sequence[str | None]) -> str | None:
    bound: dict[str, str] = {}
    for index, dtype in enumerate(dtypes):
        formal = port_at(parameters, index)
        if formal is None or dtype is None:
            continue
        if dtype == _ABSENT:
            if not formal.optional and not formal.many:
                return f"needs its `{formal.name}`"
        elif dtype not in formal.dtypes:
            return f"does not take {dtype} as `{formal.name}`"
        elif formal.type_var and bound.setdefault(formal.type_var, dtype) != dtype:
            return f"does not mix {bound[formal.type_var]} and {dtype}"
    return None


def _attributes(op: Op, known: VersionedSpec | None) -> str | None:
    for name, value in op.attrs.items():
        if known is not None and name not in known.kinds:
            return f"has no attribute `{name}`"
        try:
            attributes.kind_for(op.type, name, value, known.kinds[name] if known else None)
        except ValueError as error:
            return f"{'' if known else op.type + ' '}cannot take this `{name}`: {error}"
        made = dtype_of(value) if is_array(value) and name == "value" else None
        made = value if isinstance(value, str) and attributes.holds_dtype(op.type, name) else made
        if known is not None and made is not None and made not in known.results[0].dtypes:
            return f"cannot make {made}"
    missing = known.required - op.attrs.keys() if known else None
    return f"needs the attribute `{min(missing)}`" if missing else None
