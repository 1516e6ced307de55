"""An fx graph as ours. Nothing is traced or functionalized, so each node stays what it is."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import torch
from attrs import Factory, define
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload
from torch.utils import _pytree as pytree

from rewrite.dialects.torch import arguments
from rewrite.dialects.torch.fakes import Fakes
from rewrite.dialects.torch.layouts import NUMBERS, is_strided
from rewrite.dialects.torch.memory import GUARDS
from rewrite.dialects.torch.schemas import FUNCTIONS, Signature, signature
from rewrite.errors import RewriteError
from rewrite.ir.aliasing import link_storages
from rewrite.ir.build import Builder, blocks_in
from rewrite.ir.graph import NOTHING, Block, Op, Variable
from rewrite.ir.refusal import Refusal

#: What `capture_step` notes under a node's `meta["custom"]`. Rules read them as attributes.
LABELS = ("role", "module", "seq", "param", "grad_of", "norm_of")
HOW_TO_EXPORT = "make it with torch.export.export(model, inputs), or with make_fx"
_BODIES = {"cond": ("then_branch", "else_branch"), "while_loop": ("condition", "body")}
_FUNCTION_NAMES = {function: name for name, function in FUNCTIONS.items()}


@define
class Source:
    """A block's native form."""

    graph: fx.Graph
    #: Holds what `get_attr` nodes name.
    module: Any
    #: The placeholders and `get_attr` nodes, by the name of their variable.
    leaves: dict[str, fx.Node] = Factory(dict)
    output_names: list[str] = Factory(list)
    #: The tensors that the program holds, by the name of their variable.
    state: dict[str, Any] = Factory(dict)


class Reader:
    def __init__(self, builder: Builder, source: Source, fakes: Fakes) -> None:
        self._builder, self._source, self._fakes = builder, source, fakes
        #: A variable for each node, or lists of them for a node with several results.
        self._held: dict[fx.Node, Any] = {}
        self._numbers: dict[Hashable, Variable] = {}
        self._attributes: dict[str, Variable] = {}
        self._known: dict[Any, tuple[str, Signature | None]] = {}
        self._taken = {node.name for node in source.graph.nodes}

    def read(self, examples: Mapping[str, Any]) -> Block:
        """`examples` has real tensors for placeholders, which show what overlaps."""
        block = self._builder.block
        block.native = self._source
        for node in self._source.graph.nodes:
            if node.op == "call_function" and node.target is not operator.getitem:
                self._call(node)
            elif node.op == "call_function":
                self._item(node)
            elif node.op == "output":
                self._outputs(node)
            elif node.op in ("placeholder", "get_attr"):
                self._leaf(node)
            elif node.target == "_guards_fn":
                self._opaque(node, GUARDS)
            else:
                message = f"the node {node.name} is a {node.op}, and not an aten op"
                raise RewriteError(message, hint=HOW_TO_EXPORT)
        self._mark_overlaps({**examples, **self._source.state})
        return block

    def _leaf(self, node: fx.Node) -> None:
        held, state = node.meta.get("val"), self._source.state
        if node.op == "get_attr":
            stored = operator.attrgetter(node.target)(self._source.module)
            if isinstance(stored, fx.GraphModule):
                self._held[node] = stored
                return
            if node.target in self._attributes:
                self._held[node] = self._attributes[node.target]
                return
            state[node.name], held = stored, self._fakes.copy_of(stored) if held is None else held
        elif "val" not in node.meta and any(n.op == "call_function" for n in node.users):
            self._refuse_untyped(node)
        variable = self._held[node] = self._builder.declare(node.name, None, held)
        variable.persistable, variable.is_input = node.name in state, node.name not in state
        self._source.leaves[node.name] = node
        if node.op == "get_attr":
            self._attributes[node.target] = variable

    def _refuse_untyped(self, node: fx.Node) -> None:
        others = (n for n in self._source.graph.nodes if n.op in ("call_module", "call_method"))
        if other := next((n for n in others if n.target != "_guards_fn"), None):
            message = f"the node {other.name} is a {other.op}, and not an aten op"
        else:
            message = f'the input {node.name} has no type, as it has no meta["val"]'
        raise RewriteError(message, hint=HOW_TO_EXPORT)

    def _mark_overlaps(self, real: Mapping[str, Any]) -> None:
        """Inputs are taken to overlap just where their examples do. A body's may all overlap."""
        block, places = self._builder.block, dict[Variable, Hashable]()
        for name in self._source.leaves:
            tensor = real.get(name, block.variables[name].native)
            if is_strided(tensor):
                is_argument = block.parent is not None and block.variables[name].is_input
                places[block.variables[name]] = is_argument or tensor.untyped_storage()
        counts = Counter(places.values())
        numbers = {place: (block.number, at) for at, place in enumerate(counts)}
        for variable, place in places.items():
            variable.buffer = numbers[place] if counts[place] > 1 else None

    def _call(self, node: fx.Node) -> None:
        target = node.target
        if target not in self._known:
            op_type = _type_of(node)
            self._known[target] = op_type, signature(op_type)
        op_type, known = self._known[target]
        if known is not None:
            given, ports, attrs = arguments.taken_apart(known, node.args, node.kwargs)
            if attrs and len(node.all_input_nodes):
                attrs = {name: self._sizes(data) for name, data in attrs.items()}
            op = self._add(node, op_type, list(map(self._operand, given)), attrs, ports)
            if torch.Tag.inplace_view in target.tags and op.results:
                self._held[node.args[0]] = self._held[node]  # It is one tensor, with a new shape.
        elif op_type in FUNCTIONS:
            self._add(node, op_type, list(map(self._operand, node.args)), {})
        else:
            self._opaque(node, op_type)

    def _opaque(self, node: fx.Node, op_type: str) -> None:
        """Each node among its arguments is an operand or a body. The writer fills them in again."""
        nodes: list[fx.Node] = []
        fx.map_arg((node.args, node.kwargs), nodes.append)
        bodies = [self._held[n] for n in nodes if isinstance(self._held[n], fx.GraphModule)]
        names = _BODIES.get(op_type.partition(".")[2]) or [
            f"body{at or ''}" for at in range(len(bodies))
        ]
        attrs = {
            name: Reader(self._builder.sub_block(), Source(body.graph, body), self._fakes).read({})
            for name, body in zip(names, bodies, strict=True)
        }
        operands = [
            self._operand(n) for n in nodes if not isinstance(self._held[n], fx.GraphModule)
        ]
        self._add(node, op_type, operands, attrs)

    def _add(
        self, node: fx.Node, op_type: str, operands: Any, attrs: dict[str, Any], ports: Any = None
    ) -> Op:
        meta, add = node.meta, self._builder.add
        blocks = blocks_in(attrs) if ports is None else ()
        if custom := meta.get("custom"):
            attrs |= {name: _label(custom[name]) for name in LABELS if name in custom}
        made = meta["val"] if "val" in meta else self._inferred(op_type, operands, attrs, ports)
        if isinstance(made, torch.Tensor):
            results = [self._builder.declare(node.name, None, made)]
            self._held[node] = results[0]
        else:
            self._held[node] = self._declared(node, node.name, made)
            results = pytree.tree_leaves(self._held[node]) if made is not None else []
        return add(op_type, operands, results, attrs or NOTHING, ports, None, node, blocks)

    def _inferred(self, op_type: str, operands: Any, attrs: Any, ports: Any) -> Any:
        block, known = self._builder.block, signature(op_type)
        if op_type == GUARDS or (known and not known.returns):
            return None
        values = [each and block.value_before(each, None) for each in operands]
        try:
            made = self._fakes.run(Op(op_type, block, values, [], attrs, ports)).results
        except Refusal as refusal:
            raise RewriteError(
                f'a node has no meta["val"], and {refusal}', hint=HOW_TO_EXPORT
            ) from None
        return made[0] if known is None or known.has_one_result else list(made)

    def _declared(self, node: fx.Node | None, name: str, made: Any) -> Any:
        """Each result is named after the `getitem` that picks it."""
        if made is None:
            return None
        if not isinstance(made, list | tuple):
            return self._builder.declare(name, None, made)
        users = node.users if node else ()
        items = {n.args[1] % len(made): n for n in users if n.target is operator.getitem}
        return [
            self._declared(items.get(at), items[at].name if at in items else self._free(name), each)
            for at, each in enumerate(made)
        ]

    def _free(self, stem: str) -> str:
        name = f"{stem}.{len(self._taken)}"
        self._taken.add(name)
        return name

    def _item(self, node: fx.Node) -> None:
        whole = self._held[node.args[0]]
        if not isinstance(whole, list):
            message = f"the node {node.name} indexes a tensor in Python, and not by an aten op"
            raise RewriteError(message, hint=HOW_TO_EXPORT)
        self._held[node] = whole[node.args[1]]

    def _operand(self, given: Any) -> Variable | None:
        if type(given) is fx.Node:
            held = self._held[given]
            if type(held) is list:
                raise RewriteError(
                    f"the results of {given.name} are used as one", hint=HOW_TO_EXPORT
                )
            return held  # type: ignore[no-any-return]
        if given is None:
            return None
        if type(given) not in NUMBERS:
            raise RewriteError(
                f"a node has a {type(given).__name__} for a tensor", hint=HOW_TO_EXPORT
            )
        if (key := repr(given)) not in self._numbers:
            self._numbers[key] = self._builder.declare(key)
            self._numbers[key].contents = given
        return self._numbers[key]

    def _sizes(self, data: Any) -> Any:
        if type(data) is tuple:
            return tuple(map(self._sizes, data))
        if type(data) is fx.Node and (variable := self._operand(data)):
            return self._builder.block.value_before(variable, None)
        return data

    def _outputs(self, node: fx.Node) -> None:
        block, nodes = self._builder.block, list[fx.Node]()
        fx.map_arg(node.args, nodes.append)
        block.listed_outputs = list(filter(None, map(self._operand, nodes)))
        for variable in block.listed_outputs:
            variable.is_output = True
            block.value_before(variable, None)
        self._source.output_names = [variable.name for variable in block.listed_outputs]


def link_all(block: Block) -> None:
    """Once each body has its owner, whose settings it runs under."""
    for inner in (inner for op in block if op.blocks for inner in op.blocks):
        link_all(inner)
    link_storages(block)


def _label(data: Any) -> Any:
    return tuple(data) if isinstance(data, list) else data


def _type_of(node: fx.Node) -> str:
    target = node.target
    if isinstance(target, OpOverload):
        return str(target)
    if isinstance(target, HigherOrderOperator):
        return f"higher_order.{target.name()}"
    if target in _FUNCTION_NAMES:
        return _FUNCTION_NAMES[target]
    name = getattr(target, "__name__", type(target).__name__)
    if "val" not in node.meta:
        message = f"the node {node.name} calls the Python function {name}, and not an aten op"
        raise RewriteError(message, hint=HOW_TO_EXPORT)
    return f"python.{name}"
