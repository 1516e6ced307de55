"""The two promises of the architecture page."""

import ast
import re
from pathlib import Path

from onnx import defs

from rewrite.dialects.paddle import Paddle
from rewrite.eval.builtins import CONTEXTUAL, METHODS, PURE
from rewrite.eval.fields import BUILT_IN

PACKAGE = Path(__file__).parents[1] / "rewrite"
CORE = ["ir", "syntax", "sema", "eval", "match", "engine"]


def nodes(folder):
    for path in (PACKAGE / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            yield path.name, node


def test_the_core_names_no_op_of_a_dialect():
    ops = {*Paddle().op_types(), *(schema.name for schema in defs.get_all_schemas())}
    # Paddle has ops named as words of the language are: `where`, `split`, `abs`, `shape`.
    words = re.findall(r"\w+", (PACKAGE.parent / "grammar/rule.lark").read_text())
    own = {*words, *PURE, *CONTEXTUAL, *METHODS[str], *BUILT_IN, "data"}
    for folder in CORE:
        for name, node in nodes(folder):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                assert node.value not in ops - own, f"{folder}/{name}"
