"""What the `onnx` package says of each op, in each opset."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from attrs import field, frozen
from onnx import AttributeProto, defs

from rewrite.dialects.onnx import attributes
from rewrite.dialects.onnx.dtypes import dtype_spelled
from rewrite.ir.op_spec import Attr, OpSpec, Port

_Option = defs.OpSchema.FormalParameterOption
#: Attributes that seldom bear on a result.
_MINOR = frozenset({"momentum", "round_mode", "saturate", "seed", "spatial", "stash_type"})
#: These went from most ops with opset 7.
_LEGACY = frozenset({"axis", "broadcast", "consumed_inputs", "is_test"})
_LAST_LEGACY_OPSET = 6


@frozen(eq=False, slots=False)
class VersionedSpec(OpSpec):
    """One version of one op."""

    schema: defs.OpSchema = field(kw_only=True)

    @cached_property
    def kinds(self) -> Mapping[str, int]:
        """Each attribute's `AttributeProto` type."""
        return {
            n: AttributeProto.AttributeType.Value(a.kind.upper()) for n, a in self.attrs.items()
        }


def kind_name(code: Any) -> str:
    return AttributeProto.AttributeType.Name(int(code)).lower()


def port(name: str, type_var: str, types: Iterable[str], option: Any) -> Port:
    """onnxruntime's schemas number the options as the `onnx` package's do."""
    dtypes = frozenset(map(dtype_spelled, types))
    return Port(name, int(option) == 1, int(option) == 2, dtypes, type_var)


def joined_type(domain: str, name: str) -> str:
    return name if domain in ("", "ai.onnx") else f"{domain}.{name}"


def split_type(op_type: str) -> tuple[str, str]:
    """The domain, and the name within it."""
    domain, _, name = op_type.rpartition(".")
    return domain, name


@cache
def spec_in(op_type: str, version: int) -> VersionedSpec | None:
    """The op as this version of its domain has it."""
    domain, name = split_type(op_type)
    try:
        schema = defs.get_schema(name, version, domain)
    except (defs.SchemaError, TypeError):
        return None
    allowed = {c.type_param_str: c.allowed_type_strs for c in schema.type_constraints}
    operands, results = (
        [
            port(
                p.name,
                p.type_str * p.is_homogeneous,
                allowed.get(p.type_str, [p.type_str]),
                p.option,
            )
            for p in side
        ]
        for side in (schema.inputs, schema.outputs)
    )
    attrs = {
        name: Attr(kind_name(each.type), _default(op_type, each.default_value, name), each.required)
        for name, each in schema.attributes.items()
    }
    return VersionedSpec(operands, results, attrs, schema=schema)


def _default(op_type: str, proto: AttributeProto, name: str) -> Any:
    if proto.type == AttributeProto.UNDEFINED:
        return None
    return attributes.spell(op_type, name, attributes.decode(proto, None))


@cache
def history() -> Mapping[str, Sequence[defs.OpSchema]]:
    """Every version of every op, oldest first."""
    found: dict[str, list[defs.OpSchema]] = {}
    for schema in sorted(defs.get_all_schemas_with_history(), key=lambda s: s.since_version):
        found.setdefault(joined_type(schema.domain, schema.name), []).append(schema)
    return found


@cache
def standard_domains() -> frozenset[str]:
    return frozenset(versions[0].domain for versions in history().values())


@cache
def spec_in_any_opset(op_type: str) -> OpSpec | None:
    """A rule file serves every opset, so it may name the attributes of any."""
    versions = history().get(op_type)
    if not versions:
        return None
    inputs, outputs = (
        max(side, key=len) for side in zip(*((v.inputs, v.outputs) for v in versions), strict=True)
    )
    names = {name for version in versions for name in version.attributes}
    current = [v for v in versions if v.since_version > _LAST_LEGACY_OPSET] or versions[-1:]
    required = set.intersection(
        *({name for name, each in v.attributes.items() if each.required} for v in versions)
    )
    minor = _MINOR | (_LEGACY - {name for version in current for name in version.attributes})
    operands, results = (
        [Port(p.name, at >= fewest, p.option == _Option.Variadic) for at, p in enumerate(side)]
        for side, fewest in ((inputs, min(v.min_input for v in versions)), (outputs, 0))
    )
    attrs = {name: Attr("", None, name in required, name in minor) for name in names}
    return OpSpec(operands, results, attrs)


class Opsets:
    """The version of each domain that a model imports. Any other domain is at version 1."""

    def __init__(self, versions: Mapping[str, int]) -> None:
        self.versions = dict(versions)
        self._specs: dict[str, VersionedSpec | None] = {}

    def version(self, op_type: str) -> int:
        return self.versions.get(split_type(op_type)[0], 1)

    def spec(self, op_type: str) -> VersionedSpec | None:
        try:
            return self._specs[op_type]
        except KeyError:
            found = self._specs[op_type] = spec_in(op_type, self.version(op_type))
            return found
