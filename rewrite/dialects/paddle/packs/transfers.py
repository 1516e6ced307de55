"""`use transfers`: what the passes that split a program need to know of its transfers."""

from rewrite.dialects.paddle.packs.batch_rows import unknown_rows
from rewrite.dialects.paddle.parts.check import transfer_faults
from rewrite.eval.builtins import reads_graph

FUNCTIONS = {each.__name__: reads_graph(each) for each in (transfer_faults, unknown_rows)}
