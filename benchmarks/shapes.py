"""Programs of the shapes that turn linear code quadratic, each with a rule that meets the shape."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from rewrite.dialects.paddle import Paddle
from rewrite.dialects.plain import Plain
from rewrite.ir.build import Builder, blocks_in
from rewrite.ir.dialect import Dialect
from rewrite.ir.graph import Graph, Variable, ports_of
from rewrite.ir.types import TensorType


class Shape(NamedTuple):
    rules: str  # A shipped pipeline, or plain rules.
    graph: Graph
    left: dict[str, int]  # How many ops of these types the result must have.

    def is_right(self, result: Graph) -> bool:
        counts = Counter(op.type for op in result)
        return all(counts[type] == count for type, count in self.left.items())


class Sketch:
    """Builds a program by name. A name that is read before it is written is an input."""

    def __init__(self, dialect: Dialect | None = None, within: "Sketch | None" = None) -> None:
        self.builder = (
            within.builder.sub_block() if within else Builder(Graph(dialect or Plain()).root)
        )
        self.block = self.builder.block

    def variable(self, name: str, is_input: bool = False) -> Variable:
        found = self.block.find(name)
        if found is None:
            found = self.builder.declare(name)
            found.is_input = is_input
        return found

    def parameter(self, name: str, *shape: int) -> None:
        self.builder.declare(name, TensorType("f32", shape)).persistable = True

    def add(self, type: str, operands: Any, results: Any, **attrs: Any) -> None:
        """Each side is names in a string, or a dict of those by port."""
        sides, ports = [], []
        for side in (operands, results):
            held = {
                p: v.split() for p, v in (side if isinstance(side, dict) else {"": side}).items()
            }
            sides.append([self.variable(n, not sides) for names in held.values() for n in names])
            ports.append(None if "" in held else ports_of((p, len(v)) for p, v in held.items()))
        self.builder.add(type, *sides, attrs, *ports, None, blocks_in(attrs))

    def finish(self, *outputs: str) -> Graph:
        for name in outputs:
            self.variable(name).is_output = True
        return self.block.graph


FUSE = "rule r { match get(x) -> (y)\n group by\n replace gets(x) -> (y) }"


def many_readers(size: int) -> Shape:
    sketch = Sketch()
    sketch.add("neg", "x", "a")
    sketch.add("neg", "a", "hub")
    for i in range(size):
        sketch.add("double", "hub", f"y{i}")
    rules = "rule a: double(x) => add(x, x)\nrule b: neg(neg(x)) => x"
    return Shape(rules, sketch.finish(*(f"y{i}" for i in range(size))), {"add": size, "neg": 0})


def many_twins(size: int) -> Shape:
    sketch = Sketch()
    for i in range(size):
        sketch.add("neg", "x", f"y{i}")
    sketch.add("sum", " ".join(f"y{i}" for i in range(size)), "total")
    rules = "rule r { match neg(x) as b\n keep neg(x) -> (y) as a\n where a < b\n replace y }"
    return Shape(rules, sketch.finish("total"), {"neg": 1})


def many_overwrites(size: int) -> Shape:
    sketch = Sketch()
    for i in range(size):
        sketch.add("inc" if i % 2 else "identity", "x", "x")
    rules = "rule a: inc(x) => add(x, 1)\nrule b: identity(x) => x"
    return Shape(rules, sketch.finish("x"), {"add": size // 2, "identity": 0})


def chained_group(size: int) -> Shape:
    sketch = Sketch()
    for i in range(size):
        sketch.add("get", f"x{i}", f"y{i}")
        sketch.add("hash", f"y{i}", f"x{i + 1}")
    return Shape(FUSE, sketch.finish(f"x{size}"), {"gets": size})


def late_group(size: int) -> Shape:
    sketch = Sketch()
    for i in range(size):
        sketch.add("hash", "x", f"x{i}")
        sketch.add("get", f"x{i}", f"y{i}")
        sketch.add("add", f"y{i} s{i}", f"s{i + 1}")
    return Shape(FUSE, sketch.finish(f"s{size}"), {"gets": 1})


def many_sub_blocks(size: int) -> Shape:
    sketch = Sketch()
    sketch.variable("x", is_input=True)
    for _ in range(size):
        inner = Sketch(within=sketch)
        inner.add("neg", "x", "a")
        inner.add("neg", "a", "b")
        inner.add("get", "b", "x")
        sketch.add("when", "flag", "", body=inner.block)
    rules = f"rule a: neg(neg(x)) => x\n{FUSE}"
    return Shape(rules, sketch.finish("x"), {"neg": 0, "gets": size})


def backward_chain(size: int) -> Shape:
    sketch = Sketch()
    for i in range(size):
        sketch.add("wet" if i == size - 1 else "dry", f"x{i}", f"x{i + 1}")
    rules = "rule r { match dry(x) -> (y)\n keep wet(y)\n replace wet(x) }"
    return Shape(rules, sketch.finish(f"x{size}"), {"wet": size})


def recommender(slots: int, tables: int) -> Graph:
    """Each slot's ids are made just before its lookup, so that every pull has to reorder."""
    sketch, grad = Sketch(Paddle()), {"op_role": 1}
    names = [f"table{i}" for i in range(tables)]
    for name in [*names, "rate"]:
        sketch.parameter(name, 1000, 8)
    sketch.builder.declare("loss", TensorType("f32", (None, 8)))
    lookup = {"is_sparse": True, "remote_prefetch": True}
    for i in range(slots):
        sketch.builder.declare(f"slot{i}", TensorType("i64", (None, 1))).is_input = True
        sketch.builder.declare(f"ids{i}", TensorType("i64", (None, 1)))
        for stem in ("rows", "h", "g"):
            sketch.builder.declare(f"{stem}{i}", TensorType("f32", (None, 8)))
        inputs = {"W": names[i % tables], "Ids": f"ids{i}"}
        sketch.add("scale", {"X": f"slot{i}"}, {"Out": f"ids{i}"})
        sketch.add("lookup_table", inputs, {"Out": f"rows{i}"}, **lookup)
        sketch.add("relu", {"X": f"rows{i}"}, {"Out": f"h{i}"})
    sketch.add("sum", {"X": " ".join(f"h{i}" for i in range(slots))}, {"Out": "loss"}, op_role=256)
    for i in reversed(range(slots)):
        inputs = {"W": names[i % tables], "Ids": f"ids{i}", "Out@GRAD": f"g{i}"}
        sketch.add("relu_grad", {"Out": f"h{i}", "Out@GRAD": "loss"}, {"X@GRAD": f"g{i}"}, **grad)
        sketch.add("lookup_table_grad", inputs, {"W@GRAD": f"part{i}"}, **lookup, **grad)
    for t, name in enumerate(names):
        parts = " ".join(f"part{i}" for i in range(t, slots, tables))
        sketch.add("sum", {"X": parts}, {"Out": f"{name}@GRAD"}, **grad)
        inputs = {"Param": name, "LearningRate": "rate", "Grad": f"{name}@GRAD"}
        sketch.add("sgd", inputs, {"ParamOut": name}, op_role=2, op_role_var=(name, f"{name}@GRAD"))
    return sketch.finish()


def staged(layers: int) -> Graph:
    """Five ops a layer, on two stages. The second reads each layer's output of the first."""
    sketch = Sketch(Paddle())
    sketch.builder.declare("h0", TensorType("f32", (None, 8))).is_input = True
    for i in range(layers):
        device, far = {"op_device": f"gpu:{2 * i // layers}"}, f"h{(i + 1) % (layers // 2)}"
        sketch.parameter(f"w{i}", 8, 8)
        for name in (f"m{i}", f"r{i}", f"s{i}", f"t{i}", f"h{i + 1}"):
            sketch.builder.declare(name, TensorType("f32", (None, 8)))
        sketch.add("matmul_v2", {"X": f"h{i}", "Y": f"w{i}"}, {"Out": f"m{i}"}, **device)
        sketch.add("relu", {"X": f"m{i}"}, {"Out": f"r{i}"}, **device)
        sketch.add("scale", {"X": f"r{i}"}, {"Out": f"s{i}"}, **device)
        sketch.add("tanh", {"X": f"s{i}"}, {"Out": f"t{i}"}, **device)
        operands = {"X": f"t{i}", "Y": far if 2 * i >= layers else f"h{i}"}
        sketch.add("elementwise_add", operands, {"Out": f"h{i + 1}"}, **device)
    return sketch.finish()


def many_tables(size: int) -> Shape:
    left = {"distributed_lookup_table": size, "distributed_push_sparse": size, "sgd": 0}
    return Shape("ps.async", recommender(4 * size, size), left)


def nested_alternatives(size: int) -> Shape:
    sketch = Sketch()
    for i in range(size):
        sketch.add("double", f"x{i}", f"y{i}")
        sketch.add("neg", f"x{i}", f"n{i}")
        sketch.add("log", f"n{i}", f"l{i}")
    rules = "rule r { match double(x)\n keep log((neg(x) | mul(x, -1)))\n replace add(x, x) }"
    outputs = (f"{stem}{i}" for i in range(size) for stem in "yl")
    return Shape(rules, sketch.finish(*outputs), {"add": size})


#: Each with its full size.
SHAPES: dict[str, tuple[Callable[[int], Shape], int]] = {
    "one value with 50,000 readers": (many_readers, 50_000),
    "50,000 twins that feed one op": (many_twins, 50_000),
    "one variable overwritten 50,000 times": (many_overwrites, 50_000),
    "a group of 10,000 in a chain": (chained_group, 10_000),
    "a group of 10,000 with late operands": (late_group, 10_000),
    "a join through alternatives, 20,000 times": (nested_alternatives, 20_000),
    "1,000 tables": (many_tables, 1_000),
    "1,000 sub-blocks": (many_sub_blocks, 1_000),
    "a rule that enables itself backwards, 50,000 times": (backward_chain, 50_000),
}
