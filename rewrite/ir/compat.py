"""The adapter for dialects that describe their ops as release 0.1 did."""

from __future__ import annotations

from collections.abc import Collection

from attrs import frozen

from rewrite.ir import op_spec
from rewrite.ir.op_spec import Attr, OpSpec


class Port(op_spec.Port):
    """`rewrite.testing.Port`, whose type variable is called `kin`."""

    def __init__(
        self,
        name: str = "",
        optional: bool = False,
        many: bool = False,
        dtypes: tuple[str, ...] = (),
        kin: str = "T",
        on_request: bool = False,
    ) -> None:
        super().__init__(name, optional, many, dtypes, kin, on_request)

    @property
    def kin(self) -> str:
        return self.type_var


@frozen
class Schema:
    """What `Dialect.schema` gives: an op's names. None leaves that side open."""

    inputs: tuple[str, ...] | None = None
    outputs: tuple[str, ...] | None = None
    attrs: Collection[str] | None = None
    lists: Collection[str] = ()
    fewest_inputs: int = 0
    required: Collection[str] = ()
    minor: Collection[str] = ()


def spec_from(schema: Schema) -> OpSpec:
    operands, results = (
        [
            Port(name, at >= fewest, name in schema.lists)
            for at, name in enumerate(schema.lists if names is None else names)
        ]
        for names, fewest in ((schema.inputs, schema.fewest_inputs), (schema.outputs, 0))
    )
    names = dict.fromkeys([*(schema.attrs or ()), *schema.required])
    attrs = {name: Attr("", None, name in schema.required, name in schema.minor) for name in names}
    sides = {"operands": schema.inputs, "results": schema.outputs, "attrs": schema.attrs}
    return OpSpec(operands, results, attrs, [side for side in sides if sides[side] is None])


def schema_from(spec: OpSpec) -> Schema:
    inputs, outputs, attrs = map(spec.names, ("operands", "results", "attrs"))
    fewest = sum(not port.optional for port in spec.operands)
    minor = [name for name, attr in spec.attrs.items() if attr.minor]
    return Schema(inputs, outputs, attrs, spec.lists, fewest, spec.required, minor)
