"""What `set` can change of a variable: its name, shape, contents and place in the interface."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rewrite.ir.edit import Edit
from rewrite.ir.graph import Block, Value, Variable
from rewrite.ir.refusal import Refusal
from rewrite.ir.types import Symbol, TensorType


def set_persistable(edit: Edit, value: Value, persistable: bool) -> None:
    if edit.own(value).variable.persistable != persistable:
        edit.journal.set(value.variable, "persistable", persistable)
        edit.altered[value] = None


def set_shape(edit: Edit, value: Value, dims: Any) -> None:
    """Where types are inferred, only an input's declared shape is taken for true."""
    journal, dialect, variable = edit.journal, edit.graph.dialect, edit.own(value).variable
    kinds = (int, str, Symbol) if dialect.infers_types else (int,)
    if type(dims) is not tuple or not all(d is None or type(d) in kinds for d in dims):
        names = " or names" * dialect.infers_types
        raise Refusal(f"a shape is a list of whole numbers{names}, with none for what is not known")
    shape = tuple(Symbol(dim) if isinstance(dim, str) else dim for dim in dims)
    declared = TensorType(value.type.dtype, shape)
    if not dialect.infers_types:
        if declared != value.type:
            journal.set(variable, "type", declared)
            journal.set(variable, "native", dialect.redeclared(variable))
            edit.altered[value] = None
    elif declared != variable.declared:
        _check_declaration(value, declared)
        journal.set(variable, "declared", declared)
        if value.producer is None:
            journal.set(variable, "type", None)
        _change_interface(edit, value)


def _check_declaration(value: Value, declared: TensorType) -> None:
    dims, known = declared.shape or (), value.type.shape
    if any(type(dim) is int and dim < 0 for dim in dims):
        raise Refusal(
            'a dim is not negative; a dynamic one has a name, such as "batch", or is none'
        )
    if value.variable.scope.parent is not None:
        raise Refusal(f"{value.name} is not in the main block, so its shape cannot be set")
    is_free = value.producer is None and value.block.graph.dialect.stored(value) is None
    if is_free or known is None:
        return
    pairs = zip(dims, known, strict=False)
    if len(dims) != len(known) or any(type(a) is type(b) is int and a != b for a, b in pairs):
        raise Refusal(f"{value.name} is {value.type}, so it cannot be declared as {declared}")


def set_output(edit: Edit, value: Value, is_output: bool) -> None:
    """Of the main block, whose outputs no op depends on."""
    graph, journal, variable = edit.graph, edit.journal, edit.own(value).variable
    root = graph.root
    if variable.scope is not root or value.next_writer is not None:
        raise Refusal(f"only a last value of the main block is an output, not {value.name}")
    handed_out = [each for each in graph.handed_out if each is not variable]
    if variable.is_output == is_output and len(handed_out) == len(graph.handed_out):
        return
    if root.listed_outputs is not None and variable.is_output != is_output:
        others = [each for each in root.listed_outputs if each is not variable]
        journal.set(root, "listed_outputs", others + [variable] * is_output)
    journal.set(graph, "handed_out", handed_out)
    journal.set(variable, "is_output", is_output)
    _change_interface(edit, value)


def set_input(edit: Edit, value: Value, is_input: bool) -> None:
    dialect, variable = edit.graph.dialect, edit.own(value).variable
    if value.producer is not None or variable.scope is not edit.graph.root:
        raise Refusal(f"only a value that no op makes is an input, not {value.name}")
    if variable.is_input == is_input:
        return
    if dialect.infers_types:
        is_stored = variable.native is not None or variable.contents is not None
        if not is_input and value.readers and not is_stored:
            raise Refusal(f"{value.name} is still read, and has no contents; `set` its `const`")
        if is_input and variable.declared is None:
            edit.journal.set(variable, "declared", value.type)
        if is_input or is_stored:
            edit.journal.set(variable, "type", None)
    edit.journal.set(variable, "is_input", is_input)
    _change_interface(edit, value)


def set_contents(edit: Edit, value: Value, data: Any) -> None:
    """Of an input, this is its default."""
    journal, dialect, variable = edit.journal, edit.graph.dialect, edit.own(value).variable
    if value.producer is not None or value.outer is not None:
        raise Refusal(f"{value.name} is made elsewhere, so its contents cannot be set")
    contents = dialect.literal(data, None, 0, [value])
    if not dialect.infers_types or dialect.constant_op(contents):
        raise Refusal(f"the {dialect.name} dialect cannot set a variable's contents")
    stated = TensorType(value.type.dtype, contents.shape)
    if variable.is_input:
        _check_default(value, stated)
    journal.set(variable, "declared", value.type if variable.is_input else stated)
    for field, held in (("contents", contents), ("native", None), ("type", None)):
        journal.set(variable, field, held)
    edit.altered[value] = None


def _check_default(value: Value, stated: TensorType) -> None:
    dims, own = value.type.shape, stated.shape or ()
    if dims is not None and (
        len(dims) != len(own)
        or any(type(a) is int and a != b for a, b in zip(dims, own, strict=True))
    ):
        raise Refusal(f"the input {value.name} is {value.type}, so it cannot hold {stated}")


def set_name(edit: Edit, value: Value, name: Any) -> None:
    graph, journal, variable = edit.graph, edit.journal, edit.own(value).variable
    if not isinstance(name, str) or not name:
        raise Refusal("a variable's name is some text")
    if name == variable.name:
        return
    if reason := graph.dialect.cannot_rename(variable):
        raise Refusal(reason)
    if name in graph.names and any(name in block.variables for block in graph.blocks()):
        raise Refusal(f"{variable.name} cannot be named {name}, as that name is taken")
    scope = variable.scope
    # The order of the variables is that of the inputs.
    renamed = {name if v is variable else n: v for n, v in scope.variables.items()}
    journal.set(scope, "variables", renamed)
    journal.put(graph.names, name, graph.names.get(name, 0))
    journal.set(variable, "first_name", variable.first_name or variable.name)
    journal.set(variable, "name", name)
    _mark_users(edit, scope, variable)
    _change_interface(edit, value)


def _mark_users(edit: Edit, block: Block, variable: Variable) -> None:
    for value in block.values(variable):
        for op in filter(None, (value.producer, *value.readers)):
            edit.journal.set(op, "changed", True)
            for inner in op.blocks:
                _mark_users(edit, inner, variable)


def _change_interface(edit: Edit, value: Value) -> None:
    edit.journal.set(edit.graph, "is_redeclared", True)
    edit.altered[value] = None


FLAGS: dict[str, Callable[[Edit, Value, bool], None]] = {
    "persistable": set_persistable,
    "is_input": set_input,
    "is_output": set_output,
}
FIELDS: dict[str, Callable[[Edit, Value, Any], None]] = {
    "shape": set_shape,
    "const": set_contents,
    "name": set_name,
}
