"""One measurement, in a process of its own. It prints CPU seconds and peak memory as JSON.

    measure.py rewrite RULES INPUT OUT     file to file; a case.json beside INPUT gives parameters
    measure.py onnxscript INPUT OUT        onnxscript's optimizer, file to file
    measure.py shape NAME SIZE             one of shapes.py, in memory
    measure.py check COUNT                 `rewrite check` on so many rules with one root op

Imports and the loading of rules are not counted.
"""

import json
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

#: What the engine imports only when it first needs it.
LAZY = ["networkx", "numpy", "rewrite.eval.arrays", "rewrite.io.output"]


def checking(count: int) -> Callable[[], object]:
    from rewrite.cli import main

    def check(count: int) -> None:
        rules = (
            f"rule r{n}: conv(x, w, size=n) => conv{n}(x, w) where n == {n}" for n in range(count)
        )
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "many.rule")).write_text("\n".join(["dialect plain", *rules]))
            if main(["check", str(path)]):
                sys.exit("a wrong result")

    check(2)
    return lambda: check(count)


def prepare(kind: str, *arguments: str) -> Callable[[], object]:
    if kind == "onnxscript":
        import onnx_ir
        from onnxscript import optimizer

        return lambda: onnx_ir.save(optimizer.optimize(onnx_ir.load(arguments[0])), arguments[1])
    import rewrite

    if kind == "check":
        return checking(int(arguments[0]))
    for module in LAZY + ["onnx.reference.ops"] * (arguments[0] == "onnx.optimize"):
        import_module(module)
    if kind == "shape":
        from shapes import SHAPES

        shape = SHAPES[arguments[0]][0](int(arguments[1]))
        shipped = "{" not in shape.rules and "=>" not in shape.rules
        rules = (
            rewrite.load(shape.rules) if shipped else rewrite.parse(f"dialect plain\n{shape.rules}")
        )
        return lambda: shape.is_right(rules.apply(shape.graph).graph) or sys.exit("a wrong result")
    rules, source, out = rewrite.load(arguments[0]), Path(arguments[1]), arguments[2]
    case = source.with_name("case.json")
    params = json.loads(case.read_text())["params"] if case.is_file() else {}
    return lambda: rules.apply(source, params).save(out)


if __name__ == "__main__":
    work = prepare(*sys.argv[1:])
    start = time.process_time()
    work()
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"total_s": seconds, "peak_mb": peak // 1024}))
