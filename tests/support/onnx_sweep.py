"""Compares our shapes, folded values and raised opsets with onnxruntime, op by op.

    python -m tests.support.onnx_sweep [CASES_FOR_EACH_OP] [OP...]

The tester builds each op in each of its opsets. Its attributes, sizes and constants are then
varied, to reach the rare forms on which the `onnx` package and the runtime disagree.
"""

import sys
from collections import Counter
from random import Random

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

import rewrite
from rewrite.api import program_of
from rewrite.dialects.onnx import Onnx
from rewrite.dialects.onnx.dims import substituted
from rewrite.dialects.onnx.effects import is_random
from rewrite.dialects.onnx.recipes.harness import OnnxHarness
from rewrite.dialects.onnx.schemas import history, spec_in
from rewrite.runtime.base import Failure
from rewrite.runtime.sandbox import sandbox
from rewrite.testing.generator import Generator
from rewrite.testing.rule_under_test import RuleUnderTest

NEWEST = OnnxHarness.variants({})[0]["opset"]
NO_RULES = rewrite.parse("dialect onnx")
EDGES = [0, 1, -1, 2, -2, 3, 7, -7, 2**31 - 1, -(2**31), 2**63 - 1, -(2**63)]
WORDS = {
    "auto_pad": ["NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"],
    "keep_aspect_ratio_policy": ["stretch", "not_larger", "not_smaller"],
    "equation": [
        "ij,ij->ij",
        "ij,jk",
        "...j,...j->...",
        "i,i->i",
        "ij,ij->j",
        "...i,...i",
        "ii->i",
    ],
}


def forms(ops=()):
    """Each op with each opset, from 7, in which it changes."""
    for name, versions in sorted(history().items()):
        if "." not in name and (not ops or name in ops):
            opsets = {max(7, each.since_version) for each in versions}
            for opset in sorted(opsets & set(range(NEWEST + 1))):
                if not spec_in(name, opset).schema.deprecated:
                    yield name, opset


def run(model, *feeds):
    """For each set of inputs, the outputs by name or a `Failure`. A crash is one too."""
    return sandbox("rewrite.dialects.onnx.runner").run(model.SerializeToString(), feeds)


def models(op, opset, count, random):
    """Programs around the op, with all their values as outputs, and inputs for them."""
    rules = rewrite.parse(f"dialect onnx\nrule r {{ keep {op}(...)\n insert Constant() }}")
    generator = Generator(
        RuleUnderTest(program_of(rules).module, "r", {}), OnnxHarness(Onnx, {"opset": opset})
    )
    for _ in range(count):
        case = generator.generate(random.randbytes(256)).case
        if case is None:
            continue
        for changes in (0, 1, 1, 2, 2, 3, 4):
            model, feeds = onnx.ModelProto(), dict(case.inputs[0])
            model.CopyFrom(case.program)
            for node in [node for node in model.graph.node if node.op_type == op][:1] * changes:
                random.choice([_vary_attribute] * 2 + [_vary_operand])(model, node, feeds, random)
            del model.graph.output[:], model.graph.value_info[:]
            for name in filter(None, (name for node in model.graph.node for name in node.output)):
                model.graph.output.add(name=name)
            yield model, feeds


def _vary_attribute(model, node, feeds, random):
    kinds = spec_in(node.op_type, model.opset_import[0].version).kinds
    if not kinds:
        return _vary_operand(model, node, feeds, random)
    name = random.choice(sorted(kinds))
    if name == "saturate":  # Except for float8, the runtime then leaves the result unwritten.
        return None
    old = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    spatial = max([getattr(x, "ndim", 0) for x in feeds.values()], default=0) - 2
    length = len(old.get(name, ())) if kinds[name] == AttributeProto.INTS else 0
    length = length or max(1, len(old.get("kernel_shape", ())) or spatial) * (1 + (name == "pads"))
    if name in WORDS:
        old.pop("pads", None)
        old[name] = random.choice(WORDS[name])
    elif kinds[name] == AttributeProto.INT and "type" not in name and name != "to":
        old[name] = random.choice([0, 1, 1, -1, 2, -2, 3])
    elif kinds[name] == AttributeProto.INTS:
        pool = EDGES if name in ("starts", "ends") else [1, 1, 2, 2, 3, 0, -1, 5]
        old[name] = [random.choice(pool) for _ in range(length)]
    else:
        return None
    kept = [each for each in node.attribute if each.name in old and each.name != name]
    del node.attribute[:]
    return node.attribute.extend([*kept, helper.make_attribute(name, old[name])])


def _vary_operand(model, node, feeds, random):
    name = random.choice(node.input[:] or [""])
    stored = next((t for t in model.graph.initializer if t.name == name), None)
    array = feeds.get(name) if stored is None else numpy_helper.to_array(stored)
    if not isinstance(array, np.ndarray) or not array.size:
        return
    if array.dtype == np.int64 and array.ndim < 2 and random.random() < 0.8:
        array = array.copy()
        edges = EDGES if node.op_type == "Slice" else EDGES[:8]
        array.flat[random.randrange(array.size)] = random.choice(edges)
    elif array.ndim:
        axis = random.randrange(array.ndim)
        size = random.choice([0, 1, 1, 2, 5][array.size == 1 :])  # A lone number is read unchecked.
        array = array.take(np.arange(size) % array.shape[axis], axis)
    if stored is not None:
        stored.CopyFrom(numpy_helper.from_array(array, name))
    feeds |= {name: array} if name in feeds else {}


def _declaring(model, feeds, how):
    """The model with its inputs of `fixed` or `named` sizes, or as `constants`."""
    twin = onnx.ModelProto()
    twin.CopyFrom(model)
    graph = twin.graph
    stored = [tensor for tensor in graph.initializer if tensor.name not in feeds]
    del graph.input[:], graph.initializer[:]
    graph.initializer.extend(stored)
    for name, array in feeds.items():
        tensor = numpy_helper.from_array(np.asarray(array), name)
        if how == "constants":
            graph.initializer.append(tensor)
        else:
            dims = [f"n{size}" if how == "named" else size for size in tensor.dims]
            graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, dims))
    return twin


def _is_valid(model):
    """The runtime runs some programs that the format forbids, and gives stray memory for them."""
    try:
        inferred = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph
    except onnx.shape_inference.InferenceError:
        return False
    infos = (*inferred.input, *inferred.output)
    shapes = {i.name: [d.dim_value for d in i.type.tensor_type.shape.dim] for i in infos}
    shapes |= {tensor.name: tensor.dims[:] for tensor in inferred.initializer}
    for node in inferred.node:  # What the package's older schemas do not check.
        first, *others = [shapes.get(name, []) for name in node.input] or [[]]
        attrs = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        if node.op_type == "Concat" and any(0 in shape for shape in (first, *others)):
            return False
        if (
            node.op_type.endswith("Loss")
            and others != [first[:1] + first[2:], first[1:2]][: len(others)]
        ):
            return False
        if any(k > size for k, size in zip(attrs.get("kernel_shape", ()), first[2:], strict=False)):
            return False
    return True


def _same(one, other):
    if (one.dtype, one.shape) != (other.dtype, other.shape):
        return False
    if one.dtype.kind not in "fc":
        return bool((one == other).all())
    slack = 2e-2 if one.dtype == np.float16 else 1e-4
    return np.allclose(one, other, slack, slack, equal_nan=True)


def _wrong_types(model, feeds, truth):
    graph, sizes = Onnx.read(model, {}), {}

    def size_of(dim, actual):
        computed = substituted(dim, sizes)
        return computed if isinstance(computed, int) else sizes.setdefault(dim, int(actual))

    given = [graph.root.entry(v) for v in graph.root.variables.values() if v.is_input]
    for value in [*given, *(value for op in graph.root for value in op.results if value)]:
        array, shape = (truth | feeds).get(value.name), value.type.shape
        if array is None or shape is None:
            continue
        known = tuple(map(size_of, shape, array.shape))
        if len(shape) != array.ndim or known != array.shape:
            yield "shape", value.producer, f"is {list(array.shape)}, not {value.type}"
            return
        elements = graph.dialect.value_fields()["elements"](value) or ()
        for dim, number in zip(elements, array.flat, strict=False):
            if dim is not None and number != size_of(dim, number):
                yield "elements", value.producer, f"are {array.tolist()}, not {elements}"
                return


def _wrong_values(model, truth):
    graph = Onnx.read(model, {})
    for op in graph.root:
        folded = graph.dialect.functions()["evaluate"](op, 1 << 20) or ()
        for value, array in zip(op.results, folded, strict=False):
            if value and value.name in truth and not _same(array, truth[value.name]):
                yield "value", op, f"is {truth[value.name]!r}, not {array!r}"


def _wrong_upgrades(model, feeds, truth, random):
    present, graph = model.opset_import[0].version, Onnx.read(model, {})
    if present == NEWEST or any(map(is_random, graph)):
        return
    opset = random.choice([max(23, present + 1), random.randint(present + 1, NEWEST)])
    try:
        result = NO_RULES.apply(model, {"opset": opset})
    except rewrite.RewriteError:
        return
    (raised,) = run(result.program, feeds)
    if isinstance(raised, Failure):
        if not result.log:
            yield "upgrade", None, f"to {opset} fails: {raised.message}"
        return
    for op in graph.root:
        for value in filter(None, op.results):
            if value.name in truth and not _same(raised[value.name], truth[value.name]):
                yield "upgrade", op, f"to {opset} gives other numbers"
                return


def sweep(count, ops=(), seed=0, tally=None):
    """Yields each disagreement as what differs, the op's type, the opset, and the details."""
    for op, opset in forms(ops):
        random = Random(f"{op} {opset} {seed}")
        for model, feeds in models(op, opset, count, random):
            named, fixed = (_declaring(model, feeds, how) for how in ("named", "fixed"))
            (truth,) = run(named, feeds)
            if isinstance(truth, Failure) or not all(
                isinstance(x, np.ndarray) for x in feeds.values()
            ):
                continue
            stored = [tensor.dims for tensor in model.graph.initializer]
            shapes = [*stored, *(x.shape for x in feeds.values())]
            if op == "MatMulInteger" and any(0 in shape for shape in shapes):
                continue  # onnxruntime leaves a sum of no terms unwritten.
            if tally is not None:
                tally[op, opset] += 1
            constant = _declaring(model, feeds, "constants")
            valid = _is_valid(fixed)
            found = [
                *_wrong_types(named, feeds, truth),
                *_wrong_types(fixed, feeds, truth),
                *_wrong_types(constant, {}, truth),
                *(_wrong_values(constant, truth) if valid else ()),
                *(_wrong_upgrades(named, feeds, truth, random) if valid else ()),
            ]
            for kind, culprit, words in found[:1]:
                if culprit is not None:
                    operands = [
                        v and (feeds | truth).get(v.name, v.const) for v in culprit.operands
                    ]
                    shown = [
                        x
                        if x is None
                        else x.tolist()
                        if x.dtype.kind == "i" and x.ndim < 2
                        else x.shape
                        for x in operands
                    ]
                    words = f"{words}; of {shown} {dict(culprit.attrs)}"
                yield kind, culprit.type if culprit else op, opset, words


if __name__ == "__main__":
    ran, faults = Counter(), 0
    for fault in sweep(int(sys.argv[1]) if sys.argv[1:] else 30, sys.argv[2:], tally=ran):
        faults += 1
        print(*fault, flush=True)
    print(f"{ran.total():,} programs ran, for {len(ran)} forms of ops; {faults} disagree")
    sys.exit(bool(faults))
