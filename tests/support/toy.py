"""Random programs that overwrite their variables, and an interpreter that shares no code with
the engine: it reads only the ops' names, in order."""

import zlib

from hypothesis import strategies as st

import rewrite
from rewrite.dialects.plain import Plain
from rewrite.io.files import source_of
from rewrite.io.graph_printer import graph_text
from rewrite.io.graph_reader import read_graph

INPUTS = ["a", "b"]
NAMES = [*INPUTS, "c", "d", "e", "f"]
ARITY = {"neg": 1, "inc": 1, "get": 1, "log": 1, "tick": 0, "add": 2, "mul": 2, "sub": 2}


class Toy(Plain):
    pass


for _name in ("add", "mul"):
    Toy.op(_name, commutative=True)(lambda a, b: None)
for _name in ("neg", "inc", "get", "sub", "gets", "double"):
    Toy.op(_name)(lambda *operands: None)
Toy.op("log", writes=["log"])(lambda a: None)
Toy.op("tick", reads=["log"])(lambda: None)


def graph_of(text):
    return read_graph(source_of(text, "<graph>"), lambda name, span: Toy)


def applied(rules, text, params=None):
    """The result of applying the rules to a program in text. Both may leave their dialect out."""
    return rewrite.parse(f"dialect plain\n{rules}", dialect=Toy).apply(graph_of(text), params)


def ops_text(graph):
    """The ops alone, on one line."""
    lines = (line.strip() for line in graph_text(graph).splitlines())
    heads = ("format", "dialect", "input", "output", "var", "state", "const ")
    return "; ".join(line for line in lines if line and not line.startswith(heads))


@st.composite
def programs(draw, types=tuple(ARITY), blocks=True, most=14):
    def body(known, count, depth):
        lines = []
        for _ in range(count):
            if blocks and depth < 2 and draw(st.integers(0, 9)) == 0:
                head = draw(st.sampled_from(["when", "twice"])), draw(st.sampled_from(known))
                inner = body(list(known), draw(st.integers(1, 4)), depth + 1)
                lines.append(f"{head[0]}({head[1]}, body=block {{\n{inner}\n}})")
                continue
            kind = draw(st.sampled_from(types))
            # Recent names first, so that chains form.
            operands = [draw(st.sampled_from(known[::-1])) for _ in range(ARITY[kind])]
            result = draw(st.sampled_from([*NAMES, *[f"t{len(known)}"] * 4]))
            known[:] = [*(name for name in known if name != result), result]
            key = f", table={draw(st.integers(0, 1))}" if kind == "get" else ""
            lines.append(f"{kind}({', '.join(operands)}{key}) -> ({result})")
        return "\n".join(lines)

    known = list(INPUTS)
    ops = body(known, draw(st.integers(1, most)), 0)
    outputs = draw(st.lists(st.sampled_from(known[::-1]), min_size=1, max_size=3, unique=True))
    return f"input a\nstate b\n{ops}\noutput {', '.join(outputs)}\n"


def _get(x, table):
    return zlib.crc32(f"{table} {x}".encode())


def interpret(graph, a, b):
    """The outputs, the state and the log."""
    log = []
    functions = {
        "neg": lambda op, x: [-x],
        "inc": lambda op, x: [x + 1],
        "double": lambda op, x: [2 * x],
        "add": lambda op, x, y: [x + y],
        "sub": lambda op, x, y: [x - y],
        "mul": lambda op, x, y: [x * y],
        "identity": lambda op, x: [x],
        "const": lambda op: [op.attrs["value"]],
        "get": lambda op, x: [_get(x, op.attrs["table"])],
        "gets": lambda op, *xs: [_get(x, op.attrs["table"]) for x in xs],
        "log": lambda op, x: log.append(x) or [x],
        "tick": lambda op: [len(log)],
    }

    def run(block, scopes):
        def home(name):
            return next(held for declared, held in reversed(scopes) if name in declared)

        for op in block:
            operands = [home(value.name)[value.name] for value in op.operands]
            if op.blocks:
                for _ in range(2 if op.type == "twice" else operands[0] % 2):
                    run(op.blocks[0], [*scopes, (op.blocks[0].variables, {})])
            else:
                for value, x in zip(op.results, functions[op.type](op, *operands), strict=True):
                    home(value.name)[value.name] = x % 1_000_003

    held = {"a": a, "b": b}
    run(graph.root, [(graph.root.variables, held)])
    return {v.name: held[v.name] for v in graph.root.outputs()}, held["b"], log
