"""An ExportedProgram: what it holds beside its graph, and its file."""

from __future__ import annotations

import io
import logging
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import fx, nn

# The default verifier refuses in-place ops, and the other has no public name.
from torch._export.verifier import SpecViolationError, TrainingIRVerifier
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as sig
from torch.utils import _pytree as pytree

from rewrite.dialects.torch.reader import Source
from rewrite.dialects.torch.shards import shard_of
from rewrite.dialects.torch.step_info import StepInfo
from rewrite.dialects.torch.writer import Writer
from rewrite.errors import RewriteError, first_line
from rewrite.ir.graph import Block, Variable

_ARGUMENTS = {
    torch.SymInt: sig.SymIntArgument,
    torch.SymFloat: sig.SymFloatArgument,
    torch.SymBool: sig.SymBoolArgument,
}


@contextmanager
def _quietly() -> Iterator[None]:
    """The loader logs a traceback before it raises."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)


def load(path: Path) -> ExportedProgram:
    hint = "write it with torch.export.save(torch.export.export(model, inputs), path)"
    try:
        if not zipfile.is_zipfile(path):
            raise RewriteError(
                f"{path} is not a .pt2 file: it is cut short, or another kind", hint=hint
            )
        with path.open("rb") as file, _quietly():
            return torch.export.load(file)
    except RewriteError:
        raise
    except Exception as error:  # Its parts are read by many libraries.
        hint += "; a custom op's library must be imported first, as with --plugin"
        raise RewriteError(f"PyTorch cannot load {path}: {first_line(error)}", hint=hint) from None


def saved(program: ExportedProgram) -> bytes:
    file = io.BytesIO()
    try:
        torch.export.save(program, file)
    except Exception as error:
        raise RewriteError(f"PyTorch cannot save the result: {first_line(error)}") from None
    return file.getvalue()


def state_of(program: ExportedProgram) -> tuple[dict[str, str], dict[str, Any]]:
    """The key of each input that is state, and the tensor under each key."""
    specs = program.graph_signature.input_specs
    keys = {spec.arg.name: spec.target for spec in specs if spec.target}
    return keys, program.constants | program.state_dict


def source_of(program: ExportedProgram) -> tuple[Source, dict[str, Any]]:
    """And the example for each of the user's inputs."""
    source, (keys, held) = Source(program.graph, program.graph_module), state_of(program)
    specs = program.graph_signature.input_specs
    source.state = {name: held[key] for name, key in keys.items() if key in held}
    users = [spec.arg.name for spec in specs if spec.kind == sig.InputKind.USER_INPUT]
    examples = pytree.tree_leaves(program.example_inputs) if program.example_inputs else []
    return source, dict(zip(users, examples, strict=True)) if len(users) == len(examples) else {}


def keys_of(program: ExportedProgram) -> dict[str, list[str]]:
    """For each input that is state, its names in the model. A tied weight has several."""
    info, specs = StepInfo.of(program), program.graph_signature.input_specs
    keys = {spec.target: [spec.target] for spec in specs if spec.target}
    for name, key in info.names.items() if info else ():
        if key in keys and name != key:
            keys[key].append(name)
    return {spec.arg.name: keys[spec.target] for spec in specs if spec.target}


def updated_state(program: ExportedProgram) -> set[str]:
    """In a functional program, the inputs that outputs are copied back into."""
    signature = program.graph_signature
    targets = {spec.target for spec in signature.output_specs if spec.target}
    return {spec.arg.name for spec in signature.input_specs if spec.target in targets}


def package(
    block: Block, writer: Writer, old: ExportedProgram | None, copied: Callable[[Any], Any]
) -> ExportedProgram:
    """`old` is the program that the block was read from, if it was one."""
    graph, state, constants = writer.write(), dict[str, Any](), dict[str, Any]()
    specs = {spec.arg.name: spec for spec in old.graph_signature.input_specs} if old else {}
    variables = {node: v for v, node in writer.nodes.items() if node.op == "placeholder"}
    inputs = []
    for node in graph.find_nodes(op="placeholder"):
        variable = variables[node]
        held = _held(variable, writer)
        spec = _renamed(specs.get(variable.name), node) or _input_spec(node, variable, writer, held)
        if spec.target is not None and held is not None:
            is_state = spec.kind == sig.InputKind.PARAMETER or spec.persistent
            (state if is_state else constants)[spec.target] = copied(held)
        inputs.append(spec)
    is_alike = old is not None and writer.keeps_inputs and writer.keeps_outputs
    if old and is_alike:  # Tied weights have one input, and several names.
        gone = {spec.target for spec in specs.values()} - {spec.target for spec in inputs}
        state = {
            k: state[k] if k in state else copied(x)
            for k, x in old.state_dict.items()
            if k not in gone
        } | state
    results = pytree.tree_leaves(graph.output_node().args[0])
    graph.output_node().args = (tuple(results),)
    if old and writer.keeps_outputs:
        outputs = list(map(_renamed, old.graph_signature.output_specs, results))
    else:
        outputs = [sig.OutputSpec(sig.OutputKind.USER_OUTPUT, _argument(x), None) for x in results]
    for node in graph.nodes if old is None else ():  # `make_fx` gives each node a mode of its own.
        if "val" in node.meta:
            node.meta["val"] = pytree.tree_map(writer.fakes.copy_of, node.meta["val"])
    root = nn.Module()
    for name, body in writer.attributes.items():
        root.add_module(name, body)
    try:
        program = ExportedProgram(
            root=root,
            graph=graph,
            graph_signature=sig.ExportGraphSignature(inputs, outputs),
            state_dict=state,
            range_constraints=dict(old.range_constraints) if old else _ranges(graph),
            module_call_graph=_calls(old, graph) if old and is_alike else _flat(inputs, outputs),
            example_inputs=copied(old.example_inputs) if old and writer.keeps_inputs else None,
            constants=constants,
            verifiers=old.verifiers if old and not _writes(block) else [TrainingIRVerifier],
        )
    except SpecViolationError as error:
        raise RewriteError(f"PyTorch's verifier refuses the result: {error}") from None
    if old is not None:
        program.graph_module.meta.update(old.graph_module.meta)
        program._guards_code = list(old._guards_code) if is_alike else []  # Checks on the inputs.
    return program


def _held(variable: Variable, writer: Writer) -> Any:
    if variable in writer.constants:
        return writer.constants[variable]
    if variable.persistable and (writer.source is None or variable.name not in writer.source.state):
        raise RewriteError(f"the state {variable.name} has no contents to be written with")
    whole = writer.source.state.get(variable.name) if writer.source else None
    if whole is None or (shard := shard_of(variable.native)) is None:
        return whole
    piece = shard.cut(whole)
    return nn.Parameter(piece, whole.requires_grad) if isinstance(whole, nn.Parameter) else piece


def _writes(block: Block) -> bool:
    return any(value.variable.storage for op in block.walk() for value in op.hidden_writes)


def _renamed(spec: Any, node: Any) -> Any:
    if spec is None:
        return None
    return replace(
        spec, arg=replace(spec.arg, name=node.name if isinstance(node, fx.Node) else spec.arg.name)
    )


def _argument(node: Any) -> Any:
    held = node.meta["val"] if isinstance(node, fx.Node) else node
    name = node.name if isinstance(node, fx.Node) else ""
    if isinstance(held, torch.Tensor):
        return sig.TensorArgument(name)
    kind = _ARGUMENTS.get(type(held))
    return kind(name) if kind else sig.ConstantArgument(name, held)


def _input_spec(node: fx.Node, variable: Variable, writer: Writer, held: Any) -> sig.InputSpec:
    if held is None:
        return sig.InputSpec(sig.InputKind.USER_INPUT, _argument(node), None)
    if variable in writer.constants:
        return sig.InputSpec(sig.InputKind.CONSTANT_TENSOR, _argument(node), f"rewrite_{node.name}")
    assert writer.source is not None
    target = writer.source.leaves[variable.name].target
    if isinstance(held, nn.Parameter):
        return sig.InputSpec(sig.InputKind.PARAMETER, _argument(node), target)
    return sig.InputSpec(sig.InputKind.BUFFER, _argument(node), target, True)


def _ranges(graph: fx.Graph) -> dict[Any, Any]:
    tensors = (node.meta["val"] for node in graph.find_nodes(op="placeholder"))
    dims = [d.node for x in tensors for d in getattr(x, "shape", ()) if isinstance(d, torch.SymInt)]
    return {dim.expr: dim.shape_env.bound_sympy(dim.expr) for dim in dims}


def _calls(old: ExportedProgram, graph: fx.Graph) -> list[ModuleCallEntry]:
    """A submodule's signature goes if it names a node that rules have taken away."""
    names, entries = {"", *(node.name for node in graph.nodes)}, []
    for entry in old.module_call_graph:
        call = entry.signature
        if call is not None:
            sides = [[replace(each) for each in side] for side in (call.inputs, call.outputs)]
            is_whole = not entry.fqn or all(x.name in names for side in sides for x in side)
            call = replace(call, inputs=sides[0], outputs=sides[1]) if is_whole else None
        entries.append(ModuleCallEntry(entry.fqn, call))
    return entries


def _flat(inputs: list[sig.InputSpec], outputs: list[sig.OutputSpec]) -> list[ModuleCallEntry]:
    given = sum(spec.kind == sig.InputKind.USER_INPUT for spec in inputs)
    made = sum(spec.kind == sig.OutputKind.USER_OUTPUT for spec in outputs)
    trees = map(pytree.tree_structure, [((0,) * given, {}), (0,) * made])
    return [ModuleCallEntry("", ModuleCallSignature([], [], *trees))]
