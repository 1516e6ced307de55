"""Builds Paddle's ops from what Paddle declares of them, and runs them in its executor."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from rewrite.dialects.paddle import Paddle, effects
from rewrite.dialects.paddle.ops import declaration, table
from rewrite.ir.dialect import Effects
from rewrite.ir.graph import Graph, Op
from rewrite.sandbox import Sandbox, sandbox
from rewrite.testing.case import Arrays, Node, Tensor, unread
from rewrite.testing.data import out_of_range
from rewrite.testing.harness import Attr, Failure, Harness, Invalid, Port, Signature
from rewrite.testing.paddle.recipes import DTYPES, RECIPES, WHOLE_PORTS

_KINDS = {"bool": "bool", "float": "float", "double": "float", "int": "int", "long": "int"}
#: These say how or where an op runs, not what it computes.
_NOT_DRAWN = ("op_", "use_", "with_quant", "mkldnn", "is_distributed", "is_sparse", "remote_")
_NOT_DRAWN_ENDINGS = ("dtype", "seed", "_id", "place_type", "force_cpu")
#: Beside those that the dialect knows to have effects. They wait for a peer, or may never end.
_NEVER_RUN = frozenset({"fake_init", "heter_listen_and_serv", "while"})
#: In the name of an attribute, these point to a peer or a file.
_ADDRESSES = ("endpoint", "epmap", "file", "path", "dirname", "trainers")


def _runtime() -> Sandbox:
    return sandbox("rewrite.testing.paddle.runner")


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
        op = Op(op_type, Graph(Paddle()).root, [], [])
        touched = op.block.graph.dialect.effects(op) or Effects()
        return [*touched.reads, *touched.writes] != ["random state"]

    def signature(self, op_type: str) -> Signature:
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
        root = graph.root
        state = (variable for variable in root.variables.values() if variable.persistable)
        written = [variable for variable in state if root.writes(variable)]
        names = [variable.name for variable in (*root.outputs(), *written)]
        return _runtime().run(graph.dialect.write(graph), inputs, names)

    def undefined(self, node: Node, arrays: Arrays) -> bool:
        names = [tensor.name for tensor in (*node.reads(), *node.writes())]
        if node.type != "cast" or not all(name in arrays for name in names):
            return False
        source, result = (np.asarray(arrays[name]) for name in names)
        return out_of_range(source, result.dtype)


@cache
def _signature(op_type: str) -> Signature:
    declared = declaration(op_type)
    schema, needed = declared.schema, {"X", *declared.by_products}

    def port(name: str, spare: Collection[str]) -> Port:
        dtypes = WHOLE_PORTS.get(name, ())
        is_optional = name in spare and name not in needed
        return Port(name, is_optional, name in schema.lists, dtypes, name if dtypes else "T")

    attrs = {
        name: Attr(
            ""
            if name.startswith(_NOT_DRAWN) or name.endswith(_NOT_DRAWN_ENDINGS)
            else _KINDS.get(kind, ""),
            declared.defaults.get(name),
            name not in declared.defaults and not name.startswith("op_"),
        )
        for name, kind in declared.kinds.items()
        if name not in declared.extra
    }
    operands = [port(name, declared.optional_inputs) for name in schema.inputs or ()]
    results = [port(name, declared.optional_outputs) for name in schema.outputs or ()]
    return Signature(operands, results, attrs)
