"""Builds live Paddle programs, rewrites them with one rule, and runs them."""

import warnings

import paddle
from paddle import static

import rewrite


def built(body):
    """The program to which `body` adds its ops, and what `body` returns."""
    paddle.enable_static()
    main = static.Program()
    quietly = warnings.catch_warnings(action="ignore")
    with quietly, paddle.utils.unique_name.guard(), static.program_guard(main, static.Program()):
        return main, body()


def once(program, rule):
    """The result of the rule, which is named `r`."""
    return rewrite.parse(f"dialect paddle\n{rule}\npipeline p {{ once r }}").apply(program)


def run(program, feed, result):
    return static.Executor(paddle.CPUPlace()).run(program, feed, [result.name])[0]


def first(program, op_type):
    return next(op for op in program.global_block().ops if op.type == op_type)
