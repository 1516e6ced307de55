"""No file outside `dialects/` names an op of a dialect. import-linter holds the layers."""

import ast
import re
from pathlib import Path

from onnx import defs

from rewrite.dialects.paddle import Paddle

PACKAGE = Path(__file__).parents[1] / "rewrite"


def test_only_a_dialect_names_its_ops():
    ops = {*Paddle().op_types(), *(schema.name for schema in defs.get_all_schemas())}
    # One word may be anyone's, as `where` and `Not` are. So may the planner's collectives.
    ops = {op for op in ops if re.search("_|.[A-Z0-9]", op)} | {"Add", "Identity", "assign", "sgd"}
    ops -= {"all_gather", "all_reduce", "all_to_all", "reduce_scatter"}
    found = {
        (path.relative_to(PACKAGE).as_posix(), node.value)
        for path in PACKAGE.rglob("*.py")
        if "dialects" not in path.relative_to(PACKAGE).parts
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in ops
    }
    assert found == set()
