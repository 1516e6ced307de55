"""Measures `rewrite` and each peer in one run, checks the results, and prints the tables.

    python benchmarks/run.py [--oracle DIR] [--only WORD...]

It needs the `bench` extra. The oracle folder holds the reference scripts that make the workloads
and time the peers. docs/benchmarks.md gives the method.
"""

import argparse
import compileall
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import shapes

import rewrite

HERE = Path(__file__).resolve().parent
REPEATS = 3
OUTER = "Relu Add Abs Neg Exp Log Sqrt Tanh Sigmoid Floor".split()
INNER = "Sin Cos Tan Asin Acos Atan Sinh Cosh Ceil Sign".split()
PULL = "distributed_lookup_table"
STAGES = {"micro_batch_size": 2, "init_comm": False}
Rows = Iterator[list[str]]


def call(*command: object) -> str:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    words = [sys.executable, *map(str, command)]
    done = subprocess.run(words, capture_output=True, text=True, env=os.environ | {"PATH": path})
    if done.returncode:
        sys.exit(f"{' '.join(words)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def measured(*command: object, repeats: int = REPEATS) -> dict[str, Any]:
    """The fastest of a few runs, each a process that prints its own figures."""
    runs = [json.loads(call(*command).splitlines()[-1]) for _ in range(repeats)]
    need(all(run.get("ok", True) and "failed" not in run for run in runs), f"a peer: {runs}")
    return min(runs, key=lambda run: run.get("total_s", 0))


ours = partial(measured, HERE / "measure.py")


def need(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"wrong result from {what}")


def faster(work: str, mine: float, peer: str, theirs: float, target: float) -> list[str]:
    ratio = theirs / mine
    verdict = f"{target}x" + ("" if ratio >= target else ", missed")
    return [work, f"{mine:.2f} s", f"{peer} {theirs:.2f} s", f"{ratio:.1f}x faster", verdict]


def growth(work: str, small: float, large: float) -> list[str]:
    verdict = "13x" + ("" if large <= 13 * small else ", missed")
    return [work, f"{large:.2f} s", f"a tenth: {small:.2f} s", f"{large / small:.1f}x", verdict]


def op_counts(dialect: str, path: Path) -> Counter[str]:
    return Counter(op.type for op in rewrite.parse(f"dialect {dialect}").apply(path).graph)


def beside_paddle(oracle: Path, scratch: Path) -> Rows:
    layers = ["parallel.py", "time", "--limit", 0, "--layers"]
    for pipeline, size, command, target in [
        ("ps.async", "520 slots", ["ps.py", "time", "--limit", 600, "--slots", 520], 30),
        ("infer.split", "3,000 ops, both ranks", [*layers, 103, "infer"], 100),
        ("pipeline.schedule", "10,000 ops", [*layers, 107, "pipeline"], 4),
        ("plan.complete", "3,000 ops", [*layers, 103, "plan"], 15),
    ]:
        case = scratch / pipeline
        peer = measured(oracle / str(command[0]), *command[1:], "--out", case, repeats=1)
        mine = ours("rewrite", pipeline, case / "in", scratch / f"{pipeline}.out")["total_s"]
        call(oracle / "check.py", case, "--no-run")
        theirs = peer.get("cpu_s") or peer["cpu_seconds"]["chain"]
        yield faster(f"`{pipeline}`, {size}", mine, "Paddle", theirs, target)


def fused(oracle: Path, scratch: Path, work: str, ops: int, count: int = 1) -> dict[str, Any]:
    """The rule, behind the same rules that never match as the peers get."""
    source, out, rules = (scratch / name for name in ("in.onnx", "out.onnx", "fuse.rule"))
    call(oracle / "peers.py", "make", work, ops, source)
    decoys = [
        f"rule decoy{i}: {outer}({inner}(x){', x' * (outer == 'Add')}) => Identity(x)\n"
        for i, (inner, outer) in enumerate(product(INNER, OUTER))
    ]
    rules.write_text("".join(decoys[: count - 1]) + (HERE / f"{work}.rule").read_text())
    found = ours("rewrite", rules, source, out)
    layers = ops // (3 if work == "gemm" else 6)
    need(op_counts("onnx", out) == {work.title(): layers, "Relu": layers}, work)
    return found


def beside_onnxscript(oracle: Path, scratch: Path) -> Rows:
    for (count, target), work in product([(1, 3), (100, 15)], ["gemm", "gelu"]):
        mine, title = fused(oracle, scratch, work, 10_000, count)["total_s"], f"{work}, 10,000 ops"
        peer = measured(oracle / "peers.py", "run", "onnxscript", work, 10_000, "--rules", count)
        among = f", among {count} rules" * (count > 1)
        yield faster(title + among, mine, "onnxscript", peer["total_s"], target)
        if (work, count) == ("gemm", 1):
            floor = measured(oracle / "peers.py", "run", "floor", work, 10_000)["total_s"]
            peer_text = f"a loop with no checks {floor:.2f} s"
            yield [title, f"{mine:.2f} s", peer_text, f"{mine / floor:.1f}x slower", ""]


def minilm(oracle: Path, scratch: Path) -> Rows:
    from huggingface_hub import hf_hub_download

    source, out = scratch / "minilm.onnx", scratch / "minilm_out.onnx"
    source.write_bytes(
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).read_bytes()
    )
    theirs, mine = ours("onnxscript", source, out), ours("rewrite", "onnx.optimize", source, out)
    call("-m", "rewrite", "apply", "onnx.optimize", source, "-o", out, "--verify")
    yield faster("`onnx.optimize` on MiniLM", mine["total_s"], "onnxscript", theirs["total_s"], 2)


def beside_pytorch(oracle: Path, scratch: Path) -> Rows:
    for count, tool, peer, target in [
        (1, "replace_pattern", "`replace_pattern`", 1.5),
        (100, "inductor", "Inductor's matcher", 1),
    ]:
        runs = (measured(HERE / "torch_rewrites.py", each, count) for each in ("rewrite", tool))
        mine, theirs = (run["total_s"] for run in runs)
        among = f", among {count} rules" * (count > 1)
        yield faster(f"a torch rule, 10,000 nodes{among}", mine, peer, theirs, target)


def training(oracle: Path, scratch: Path) -> Rows:
    for kind, peer in [("data", "DistributedDataParallel"), ("stages", "`pipelining`")]:
        run = measured(HERE / "torch_steps.py", kind, repeats=1)
        mine, theirs = run["total_s"], run["peer_s"]
        times = f"{mine:.2f} s", f"{peer} {theirs:.2f} s", f"{mine / theirs:.2f}x as long"
        yield [f"a step of `torch.{kind}`", *times, "1.1x" + ", missed" * (mine > 1.1 * theirs)]


def scaling(oracle: Path, scratch: Path) -> Rows:
    small, large = (fused(oracle, scratch, "gemm", ops) for ops in (10_000, 100_000))
    yield growth("gemm, 100,000 ops", small["total_s"], large["total_s"])
    peer = measured(oracle / "peers.py", "run", "onnxscript", "gemm", 100_000, repeats=1)["peak_mb"]
    mine, verdict = large["peak_mb"], "500 MB" + ", missed" * (large["peak_mb"] >= 500)
    yield ["its peak memory", f"{mine} MB", f"onnxscript {peer} MB", f"{mine / peer:.0%}", verdict]
    source, out = scratch / "grown/in", scratch / "grown/out"
    source.mkdir(parents=True)
    for pipeline, make, params, part, type in [
        ("ps.async", partial(shapes.recommender, tables=1), {}, "trainer", PULL),
        ("infer.split", shapes.staged, STAGES, "rank1", "recv_v2"),
    ]:
        times = []
        source.with_name("case.json").write_text(json.dumps({"params": params}))
        for ops in (10_000, 100_000):
            graph = make(ops // 5)
            (source / "main.pdmodel").write_bytes(graph.dialect.write(graph))
            times.append(ours("rewrite", pipeline, source, out, repeats=2)["total_s"])
            need(
                op_counts("paddle", out / part)[type] == (1 if type == PULL else ops // 10),
                pipeline,
            )
        yield growth(f"`{pipeline}`, 100,000 ops", *times)


def whole_command(oracle: Path, scratch: Path) -> Rows:
    def seconds(*command: object) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        call(*command)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    call(oracle / "ps.py", "time", "--slots", 26, "--out", scratch / "small")
    compileall.compile_dir(Path(rewrite.__file__).parent, quiet=1)  # As an install does.
    apply = "-m", "rewrite", "apply", "ps.async", scratch / "small/in", "-o", scratch / "small.out"
    mine, theirs = (min(seconds(*c) for _ in range(5)) for c in (apply, ("-c", "import paddle")))
    yield faster("the whole command, 26 slots", mine, "`import paddle`", theirs, 2)


def editing(oracle: Path, scratch: Path) -> Rows:
    """The peer is what an editor would run without the server."""
    mine = measured(HERE / "editing.py", repeats=1)
    start = time.perf_counter()
    call("-m", "rewrite", "check", mine["file"])
    theirs, work = time.perf_counter() - start, "`lsp`, an edit of the longest rule file"
    ratio, missed = f"{theirs / mine['total_s']:.1f}x faster", ", missed" * (mine["total_s"] > 0.2)
    yield [work, f"{mine['total_s']:.2f} s", f"`check` {theirs:.2f} s", ratio, f"0.2 s{missed}"]


def hard_shapes(oracle: Path, scratch: Path) -> Rows:
    """Medians, since the fastest of a few very short runs is mostly luck."""
    for name, (_, size) in shapes.SHAPES.items():
        runs = [
            [ours("shape", name, n, repeats=1)["total_s"] for n in (size // 10, size)]
            for _ in range(REPEATS)
        ]
        yield growth(name, *map(median, zip(*runs, strict=True)))


GROUPS: dict[str, Callable[[Path, Path], Rows]] = {
    "paddle": beside_paddle,
    "onnxscript": beside_onnxscript,
    "minilm": minilm,
    "pytorch": beside_pytorch,
    "training": training,
    "command": whole_command,
    "editing": editing,
    "scaling": scaling,
    "shapes": hard_shapes,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--oracle", type=Path, default=HERE.parents[1] / "shared/oracle")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    args = parser.parse_args()
    if not (args.oracle / "peers.py").is_file() and set(args.only) - {
        "shapes",
        "minilm",
        "editing",
        "pytorch",
        "training",
    }:
        parser.error(f"{args.oracle} lacks the reference scripts; name their folder with --oracle")
    print("| Work | rewrite | Beside | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for group in args.only:
            for row in GROUPS[group](args.oracle.resolve(), Path(folder)):
                print(f"| {' | '.join(row)} |", flush=True)
