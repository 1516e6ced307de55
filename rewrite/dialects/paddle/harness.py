"""What the tester needs to build Paddle's ops from their declarations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np
from attrs import evolve

from rewrite.dialects.paddle import effects
from rewrite.dialects.paddle.ops import declaration, table
from rewrite.dialects.paddle.recipes import DTYPES, RECIPES, WHOLE_PORTS
from rewrite.ir.dialect import Effects
from rewrite.ir.graph import Graph, Op
from rewrite.ir.op_spec import Attr, OpSpec, Port
from rewrite.registry import dialect_named
from rewrite.runtime.base import Arrays, Failure
from rewrite.testing.case import Node, Tensor, unread
from rewrite.testing.data import out_of_range
from rewrite.testing.harness import Harness, Invalid

_KINDS = {"bool": "bool", "float": "float", "double": "float", "int": "int", "long": "int"}
#: These say how or where an op runs, not what it computes.
_NOT_DRAWN = ("op_", "use_", "with_quant", "mkldnn", "is_distributed", "is_sparse", "remote_")
_NOT_DRAWN_ENDINGS = ("dtype", "seed", "_id", "place_type", "force_cpu")
#: Beside those that the dialect knows to have effects. They wait for a peer, or may never end.
_NEVER_RUN = frozenset({"fake_init", "heter_listen_and_serv", "while"})
#: In the name of an attribute, these point to a peer or a file.
_ADDRESSES = ("endpoint", "epmap", "file", "path", "dirname", "trainers")


class PaddleHarness(Harness):
    dtypes = DTYPES
    recipes = RECIPES
    any_ops = (
        "relu scale tanh abs exp sigmoid elementwise_add elementwise_sub elementwise_mul sum cast "
        "assign transpose2 reshape2 concat split softmax reduce_sum matmul_v2"
    ).split()
    converting = ("cast",)
    has_state = True
    fills_optional = False

    @classmethod
    def outside(cls, op_type: str) -> bool:
        known = op_type.removesuffix("_grad") in RECIPES
        attrs = (
            ""
            if known
            else " ".join(declaration(op_type).kinds.keys() - declaration(op_type).extra)
        )
        if op_type in _NEVER_RUN or any(word in attrs for word in _ADDRESSES):
            return True
        if op_type not in table() or effects.finder(op_type) is None:
            return False
        op = Op(op_type, Graph(dialect_named("paddle")()).root, [], [])
        touched = op.block.graph.dialect.effects(op) or Effects()
        return [*touched.reads, *touched.writes] != ["random state"]

    def signature(self, op_type: str) -> OpSpec:
        if self.outside(op_type):
            raise Invalid(f"{op_type} reaches outside the program")
        if not table().get(op_type):
            raise Invalid(f"Paddle declares no ports for {op_type}")
        return _signature(op_type)

    def outputs(self, nodes: Sequence[Node]) -> list[Tensor]:
        minor = {t for n in nodes for p, t in n.results if p in declaration(n.type).by_products}
        return [tensor for tensor in unread(nodes) if tensor not in minor]

    def result_types(
        self, earlier: Sequence[Node], node: Node
    ) -> list[tuple[str, tuple[int, ...]]]:
        """A by-product may hold nothing, so it is not asked for."""
        minor = declaration(node.type).by_products
        wanted = [tensor for port, tensor in node.results if tensor and port not in minor]
        found = dict(zip(wanted, self.types_of([*earlier, node], wanted), strict=True))
        return [found.get(tensor, ("f32", ())) for tensor in node.writes()]

    def run(self, graph: Graph, inputs: Sequence[Arrays]) -> Sequence[Arrays | Failure]:
        if talker := next((op.type for op in graph if self.outside(op.type)), None):
            return [Failure(f"{talker} reaches outside the program", True)] * len(inputs)
        return super().run(graph, inputs)

    def undefined(self, node: Node, arrays: Arrays) -> bool:
        names = [tensor.name for tensor in (*node.reads(), *node.writes())]
        if node.type != "cast" or not all(name in arrays for name in names):
            return False
        source, result = (np.asarray(arrays[name]) for name in names)
        return out_of_range(source, result.dtype)


@cache
def _signature(op_type: str) -> OpSpec:
    declared = declaration(op_type)

    def drawn(port: Port) -> Port:
        dtypes = WHOLE_PORTS.get(port.name, ())
        optional = port.optional and port.name not in {"X", *declared.by_products}
        return evolve(port, optional=optional, dtypes=dtypes, type_var=port.name if dtypes else "T")

    attrs = {
        name: Attr(
            ""
            if name.startswith(_NOT_DRAWN) or name.endswith(_NOT_DRAWN_ENDINGS)
            else _KINDS.get(attr.kind, ""),
            attr.default,
            attr.default is None and not name.startswith("op_"),
        )
        for name, attr in declared.attrs.items()
        if name not in declared.extra
    }
    return OpSpec([*map(drawn, declared.operands)], [*map(drawn, declared.results)], attrs)
