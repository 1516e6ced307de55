"""One of our blocks as an fx graph."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import fx, nn

from rewrite.dialects.torch import arguments
from rewrite.dialects.torch.attributes import tensor_of
from rewrite.dialects.torch.fakes import Fakes, device_of
from rewrite.dialects.torch.memory import GUARDS
from rewrite.dialects.torch.reader import LABELS, Source
from rewrite.dialects.torch.schemas import FUNCTIONS, signature
from rewrite.errors import RewriteError
from rewrite.ir.graph import Block, Op, Value, Variable

#: What tells of a node's own result, and so is not handed on to one that replaces it.
_OF_THE_RESULT = ("val", "tensor_meta", "example_value", "unbacked_bindings", "eager_input_vals")


class Writer:
    """With `lifts`, all state becomes placeholders, as an ExportedProgram has it."""

    def __init__(self, block: Block, fakes: Fakes, lifts: bool = False) -> None:
        self.block, self.fakes, self._lifts = block, fakes, lifts
        self.source: Source | None = block.native
        self.graph = fx.Graph()
        self.nodes: dict[Variable, Any] = {}
        #: What the graph's `get_attr` nodes name, beside what the source's module has.
        self.attributes: dict[str, Any] = {}
        #: The tensors that rules have made.
        self.constants: dict[Variable, torch.Tensor] = {}

    def write(self) -> fx.Graph:
        block = self.block
        leaves = [v for v in block.variables.values() if v.is_input or v.persistable]
        tensors = [v for v in block.variables.values() if isinstance(v.contents, np.ndarray)]
        tensors = [v for v in tensors if block.uses(v) or v.is_output]
        if self._lifts:  # State comes before the user's inputs.
            at = next((at for at, v in enumerate(leaves) if self._is_users(v)), len(leaves))
            leaves[at:] = sorted([*leaves[at:], *tensors], key=self._is_users)
        for variable in leaves if self._lifts else sorted([*leaves, *tensors], key=self._is_held):
            self._leaf(variable)
        for op in block:
            self._call(op)
        self._output()
        return self.graph

    def _is_users(self, variable: Variable) -> bool:
        return variable.is_input and not variable.name.startswith("token")

    def _is_held(self, variable: Variable) -> bool:
        old = self._old(variable)
        return not variable.is_input and (old is None or old.op == "get_attr")

    def _old(self, variable: Variable) -> fx.Node | None:
        return self.source.leaves.get(variable.name) if self.source else None

    def _leaf(self, variable: Variable) -> None:
        old, entry = self._old(variable), self.block.entry(variable)
        held = self.fakes.held(entry)
        if isinstance(variable.contents, np.ndarray):
            device = next(filter(None, map(device_of, entry.readers)), None)
            self.constants[variable] = tensor_of(variable.contents).to(device)
            held = self.fakes.copy_of(held, device)
        if self._lifts or not self._is_held(variable):
            is_kept = old is not None and old.op == "placeholder"
            args = old.args if old and is_kept else ()
            node = self.graph.create_node("placeholder", variable.name, args, name=variable.name)
            node.target = old.target if old and is_kept and not self._lifts else node.name
        elif old is not None:
            node = self.graph.create_node("get_attr", old.target, name=variable.name)
        else:
            if variable not in self.constants:
                raise RewriteError(f"the state {variable.name} has no contents to be written with")
            node = self._attribute("constant", self.constants[variable])
        node.meta = (dict(old.meta) if old else {}) | {"val": held}
        self.nodes[variable] = node

    def _attribute(self, stem: str, held: Any) -> fx.Node:
        module, name, count = self.source and self.source.module, stem, 0
        is_body = isinstance(held, fx.GraphModule)  # It takes the place of the old one.
        while name in self.attributes or (not is_body and hasattr(module, name)):
            count += 1
            name = f"{stem}_{count}"
        self.attributes[name] = held
        return self.graph.create_node("get_attr", name)

    def _node(self, value: Value) -> Any:
        found = self.nodes.get(value.variable, value.variable.contents)
        if found is None:
            raise RewriteError(f"nothing in this program makes {value.name}")
        return found

    def _call(self, op: Op) -> None:
        known, old, kind = signature(op.type), op.native, "call_function"
        if known is not None:
            target: Any = known.target
            args, kwargs = self._as_read(op) or arguments.put_together(op, known, self._node)
        elif op.type in FUNCTIONS:
            target, args, kwargs = (
                FUNCTIONS[op.type],
                tuple(v and self._node(v) for v in op.operands),
                {},
            )
        elif old is None:
            raise RewriteError(f"{op.type} has no schema, so {op} cannot be written")
        elif op.type == GUARDS and self._lifts:
            return
        else:
            kind, target = old.op, old.target
            args, kwargs = fx.map_arg((old.args, old.kwargs), self._filler(op))
        is_single = known.has_one_result if known else not isinstance(_made(op), list | tuple)
        name = op.results[0].name if is_single and op.results and op.results[0] else None
        node = self.graph.create_node(
            kind, target, args, kwargs, op.name or name or (old and old.name)
        )
        node.meta = _meta(op)
        if is_single and op.results and op.results[0]:
            node.meta["val"] = op.results[0].variable.native
            self.nodes[op.results[0].variable] = node
        elif known and not known.returns:
            node.meta["val"] = None
        elif op.results:
            self._pick(op, node, _made(op) or self.fakes.run(op).results, iter(op.results))

    def _as_read(self, op: Op) -> Any:
        """An op that no rule has touched keeps the form of its arguments."""
        if op.changed or op.native is None:
            return None
        nodes, variables, old = self.nodes, self.block.variables, op.native

        def twin(node: fx.Node) -> Any:
            return nodes[variables[node.name]]

        try:
            return fx.map_arg(old.args, twin), fx.map_arg(old.kwargs, twin) if old.kwargs else None
        except KeyError:  # A second node for one value.
            return None

    def _filler(self, op: Op) -> Callable[[fx.Node], Any]:
        operands, blocks = iter(op.operands), iter(op.blocks)
        module = self.source and self.source.module

        def fill(old: fx.Node) -> Any:
            held = operator.attrgetter(old.target)(module) if old.op == "get_attr" else None
            if not isinstance(held, fx.GraphModule):
                value = next(operands)
                return value and self._node(value)
            inner = Writer(next(blocks), self.fakes)
            inner.write()
            node = self._attribute(old.target.replace(".", "_"), inner.module(lambda state: state))
            node.meta = dict(old.meta)
            return node

        return fill

    def _pick(self, op: Op, node: fx.Node, made: Any, results: Iterator[Value | None]) -> None:
        """A `getitem` for each result that is read."""
        node.meta["val"] = made
        for at, each in enumerate(made):
            value = None if isinstance(each, list | tuple) else next(results, None)
            if isinstance(each, list | tuple) or (value and _is_needed(value)):
                name = value.name if value else None
                item = self.graph.create_node(
                    "call_function", operator.getitem, (node, at), name=name
                )
                item.meta = {
                    key: data for key, data in node.meta.items() if key not in _OF_THE_RESULT
                }
                if value is None:
                    self._pick(op, item, each, results)
                else:
                    item.meta["val"], self.nodes[value.variable] = value.variable.native, item

    @property
    def keeps_outputs(self) -> bool:
        names = [variable.name for variable in self.block.outputs()]
        return self.source is not None and names == self.source.output_names

    def _output(self) -> None:
        block = self.block
        nodes = [self._node(block.value_before(each, None)) for each in block.outputs()]
        if self.source and self.keeps_outputs:
            old, rest = self.source.graph.output_node(), iter(nodes)
            is_none = {
                n
                for n in old.all_input_nodes
                if n.meta.get("val", n) is None and n.op != "placeholder"
            }
            filled = fx.map_arg(old.args[0], lambda n: None if n in is_none else next(rest))
            self.graph.output(filled).meta = dict(old.meta)
        else:
            self.graph.output(tuple(nodes) or (None,))

    def module(self, copied: Callable[[Any], Any]) -> fx.GraphModule:
        """With all the state of the source's module, as `copied` gives it."""
        module = fx.GraphModule(nn.Module(), fx.Graph())
        if self.source and isinstance(old := self.source.module, nn.Module):
            _take_state(old, module, self.source, copied)
            if self.keeps_outputs and self.keeps_inputs:
                self.graph.set_codegen(self.source.graph._codegen)  # How its arguments nest.
        for name, held in self.attributes.items():
            if isinstance(held, torch.Tensor):
                module.register_buffer(name, held, persistent=False)
            else:
                module.add_module(name, held)
        module.graph = self.graph
        return module

    @property
    def keeps_inputs(self) -> bool:
        inputs = [name for name, each in self.block.variables.items() if each.is_input]
        old = self.source
        return old is not None and inputs == [name for name in old.leaves if name not in old.state]


def _made(op: Op) -> Any:
    """A node's results as they nest, unless a rule may have changed them."""
    is_known = signature(op.type) is not None
    if op.native is None or (is_known and op.changed and "unbacked_bindings" not in op.native.meta):
        return None
    return op.native.meta.get("val")


def _is_needed(value: Value) -> bool:
    return value.variable.is_output or any(v.readers for v in value.block.values(value.variable))


def _meta(op: Op) -> dict[str, Any]:
    if op.native is not None:
        meta = dict(op.native.meta)
    else:
        meta = dict(op.origin.meta) if op.origin is not None else {}
        for key in (*_OF_THE_RESULT, "original_aten"):
            meta.pop(key, None)
    if op.changed or op.native is None:
        custom = {k: v for k, v in meta.pop("custom", {}).items() if k not in LABELS}
        custom |= {
            k: list(v) if type(v) is tuple else v for k, v in op.attrs.items() if k in LABELS
        }
        meta |= {"custom": custom} if custom else {}
    return meta


def _take_state(old: Any, new: Any, source: Source, copied: Callable[[Any], Any]) -> None:
    new.training, new.meta, saved = old.training, dict(getattr(old, "meta", {})), old.state_dict()
    for name, child in old.named_children():
        if not isinstance(child, fx.GraphModule):
            new.add_module(name, copied(child))
    for name, weight in old.named_parameters(recurse=False, remove_duplicate=False):
        new.register_parameter(name, copied(weight))
    for name, tensor in old.named_buffers(recurse=False, remove_duplicate=False):
        new.register_buffer(name, copied(tensor), persistent=name in saved)
    for name, held in source.state.items():
        if (node := source.leaves[name]).op == "get_attr" and not hasattr(
            new, node.target.partition(".")[0]
        ):
            setattr(new, node.target, copied(held))
