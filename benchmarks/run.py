"""Measures `rewrite` and each peer in one run, checks the results, and prints the tables.

    python run.py bench [--only GROUP...]

docs/benchmarks.md gives the method.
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
from onnx_chains import DECOYS, OPS_IN_A_LAYER

import rewrite

HERE = Path(__file__).resolve().parent
REPEATS = 3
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
CHAINS, PADDLE, ZOO = (HERE / f"{name}.py" for name in ("onnx_chains", "paddle_passes", "onnx_zoo"))


def need(holds: bool, what: str) -> None:
    if not holds:
        sys.exit(f"wrong result from {what}")


def faster(work: str, mine: float, peer: str, theirs: float, target: float) -> list[str]:
    ratio = theirs / mine
    verdict = f"{target}x" + ("" if ratio >= target else ", missed")
    return [work, f"{mine:.2f} s", f"{peer} {theirs:.2f} s", f"{ratio:.1f}x faster", verdict]


def growth(work: str, small: float, large: float, target: int = 13) -> list[str]:
    verdict = f"{target}x" + ("" if large <= target * small else ", missed")
    return [work, f"{large:.2f} s", f"a tenth: {small:.2f} s", f"{large / small:.1f}x", verdict]


def op_counts(dialect: str, path: Path) -> Counter[str]:
    return Counter(op.type for op in rewrite.parse(f"dialect {dialect}").apply(path).graph)


def is_like_paddles(out: Path, theirs: dict[str, Any]) -> bool:
    meta = json.loads((out / "meta.json").read_text()) if (out / "meta.json").is_file() else {}
    counts = {part: op_counts("paddle", out / part) for part in theirs.get("ops", ())}
    layouts = theirs.get("layouts", {}).items()
    return (
        all(counts[p][type] == n for p in counts for type, n in theirs["ops"][p].items())
        and all(meta["vars"][name]["dims_mapping"] == dims for name, dims in layouts)
        and meta.get("jobs") == theirs.get("jobs")
    )


def beside_paddle(scratch: Path) -> Rows:
    for pipeline, size, title, target in [
        ("ps.async", 520, "520 slots", 100),
        ("infer.split", 103, "3,000 ops, both ranks", 300),
        ("pipeline.schedule", 107, "10,000 ops", 10),
        ("plan.complete", 103, "3,000 ops", 30),
    ]:
        case = scratch / pipeline
        theirs = measured(PADDLE, pipeline, size, case, repeats=1)
        mine = ours("rewrite", pipeline, case / "in", case / "out")["total_s"]
        need(is_like_paddles(case / "out", theirs), pipeline)
        yield faster(f"`{pipeline}`, {title}", mine, "Paddle", theirs["total_s"], target)


def fused(scratch: Path, tool: str, work: str, ops: int, count: int = 1) -> dict[str, Any]:
    """One rule, behind others that never match."""
    source, out, rules = (scratch / name for name in (f"{work}{ops}.onnx", "out.onnx", "fuse.rule"))
    if not source.exists():
        call(CHAINS, "make", work, ops, source)
    decoys = [
        f"rule decoy{i}: {outer}({inner}(x){', x' * (outer == 'Add')}) => Identity(x)\n"
        for i, (outer, inner) in enumerate(DECOYS[: count - 1])
    ]
    rules.write_text("".join(decoys) + (HERE / f"{work}.rule").read_text())
    command = (
        (HERE / "measure.py", tool, rules) if tool == "rewrite" else (CHAINS, tool, work, count)
    )
    found = measured(*command, source, out, repeats=REPEATS if ops * count < 1_000_000 else 1)
    layers = ops // OPS_IN_A_LAYER[work]
    need(op_counts("onnx", out) == {work.title(): layers, "Relu": layers}, f"{tool} on {work}")
    return found


def beside_onnxscript(scratch: Path) -> Rows:
    for (count, target), work in product([(1, 5), (100, 30)], ["gemm", "gelu"]):
        tools = ["rewrite", "onnxscript", *["loop"] * ((work, count) == ("gemm", 1))]
        mine, theirs, *loop = (fused(scratch, x, work, 10_000, count)["total_s"] for x in tools)
        title = f"{work}, 10,000 ops" + f", among {count} rules" * (count > 1)
        yield faster(title, mine, "onnxscript", theirs, target)
        for limit in loop:
            times = f"{mine:.2f} s", f"a loop with no checks {limit:.2f} s"
            yield [
                title,
                *times,
                f"{mine / limit:.1f}x as long",
                "2x" + ", missed" * (mine > 2 * limit),
            ]


def zoo(scratch: Path) -> Rows:
    """For each model, the peer that is faster on it."""
    (folder := scratch / "zoo").mkdir()
    call(ZOO, "make", folder)
    mine, *peers = (
        measured(ZOO, x, folder, repeats=2) for x in ("rewrite", "onnxscript", "onnxslim")
    )
    theirs, title = (
        sum(map(min, *(each["seconds"] for each in peers))),
        "`onnx.optimize` on 16 exports",
    )
    yield faster(title, mine["total_s"], "onnxscript or onnxslim", theirs, 2)
    left, fewest = sum(mine["nodes"]), sum(map(min, *(each["nodes"] for each in peers)))
    yield [
        "the nodes that it leaves",
        f"{left:,}",
        f"the fewer {fewest:,}",
        f"{left / fewest:.0%}",
        "",
    ]


def minilm(scratch: Path) -> Rows:
    from huggingface_hub import hf_hub_download

    source, out = scratch / "minilm.onnx", scratch / "minilm_out.onnx"
    source.write_bytes(
        Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")).read_bytes()
    )
    theirs, mine = ours("onnxscript", source, out), ours("rewrite", "onnx.optimize", source, out)
    call("-m", "rewrite", "apply", "onnx.optimize", source, "-o", out, "--verify")
    yield faster("`onnx.optimize` on MiniLM", mine["total_s"], "onnxscript", theirs["total_s"], 2)


def beside_pytorch(scratch: Path) -> Rows:
    for count, tool, peer, target in [
        (1, "replace_pattern", "`replace_pattern`", 1.5),
        (100, "inductor", "Inductor's matcher", 1),
    ]:
        runs = (measured(HERE / "torch_rewrites.py", each, count) for each in ("rewrite", tool))
        mine, theirs = (run["total_s"] for run in runs)
        among = f", among {count} rules" * (count > 1)
        yield faster(f"a torch rule, 10,000 nodes{among}", mine, peer, theirs, target)


def training(scratch: Path) -> Rows:
    for kind, peer in [("data", "DistributedDataParallel"), ("stages", "`pipelining`")]:
        run = measured(HERE / "torch_steps.py", kind, repeats=1)
        mine, theirs = run["total_s"], run["peer_s"]
        times = f"{mine:.2f} s", f"{peer} {theirs:.2f} s", f"{mine / theirs:.2f}x as long"
        yield [f"a step of `torch.{kind}`", *times, "1.1x" + ", missed" * (mine > 1.1 * theirs)]


def scaling(scratch: Path) -> Rows:
    small, large = (fused(scratch, "rewrite", "gemm", ops) for ops in (10_000, 100_000))
    yield growth("gemm, 100,000 ops", small["total_s"], large["total_s"], 12)
    mine, peer = large["peak_mb"], fused(scratch, "onnxscript", "gemm", 100_000)["peak_mb"]
    verdict = "400 MB" + ", missed" * (mine > 400)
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


def million(scratch: Path) -> Rows:
    found = fused(scratch, "rewrite", "gemm", 1_000_000)
    mine, memory = found["total_s"], f"{found['peak_mb']:,} MB"
    yield [
        "gemm, 1,000,000 ops",
        f"{mine:.0f} s, {memory}",
        "",
        "",
        "60 s" + ", missed" * (mine > 60),
    ]


def checking(scratch: Path) -> Rows:
    sizes = [ours("check", count)["total_s"] for count in (100, 1000)]
    yield growth("`check`, 1,000 rules with one root", *sizes)


def whole_command(scratch: Path) -> Rows:
    def seconds(*command: object) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        call(*command)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])

    call(PADDLE, "ps.async", 26, scratch / "small")
    compileall.compile_dir(Path(rewrite.__file__).parent, quiet=1)  # As an install does.
    apply = "-m", "rewrite", "apply", "ps.async", scratch / "small/in", "-o", scratch / "small.out"
    mine, theirs = (min(seconds(*c) for _ in range(5)) for c in (apply, ("-c", "import paddle")))
    yield faster("the whole command, 26 slots", mine, "`import paddle`", theirs, 2)


def editing(scratch: Path) -> Rows:
    """The peer is what an editor would run without the server."""
    mine = measured(HERE / "editing.py", repeats=1)
    start = time.perf_counter()
    call("-m", "rewrite", "check", mine["file"])
    theirs, work = time.perf_counter() - start, "`lsp`, an edit of the longest rule file"
    ratio, missed = f"{theirs / mine['total_s']:.1f}x faster", ", missed" * (mine["total_s"] > 0.2)
    yield [work, f"{mine['total_s']:.2f} s", f"`check` {theirs:.2f} s", ratio, f"0.2 s{missed}"]


def hard_shapes(scratch: Path) -> Rows:
    """Medians, since the fastest of a few very short runs is mostly luck."""
    for name, (_, size) in shapes.SHAPES.items():
        runs = [
            [ours("shape", name, n, repeats=1)["total_s"] for n in (size // 10, size)]
            for _ in range(REPEATS)
        ]
        yield growth(name, *map(median, zip(*runs, strict=True)))


GROUPS: dict[str, Callable[[Path], Rows]] = {
    "paddle": beside_paddle,
    "onnxscript": beside_onnxscript,
    "zoo": zoo,
    "minilm": minilm,
    "pytorch": beside_pytorch,
    "training": training,
    "command": whole_command,
    "editing": editing,
    "scaling": scaling,
    "million": million,
    "check": checking,
    "shapes": hard_shapes,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    args = parser.parse_args()
    print("| Work | rewrite | Beside | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for group in args.only:
            for row in GROUPS[group](Path(folder)):
                print(f"| {' | '.join(row)} |", flush=True)
