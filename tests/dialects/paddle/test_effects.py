import re

import paddle
import pytest
from paddle import static
from paddle.base import framework

import rewrite
from rewrite.dialects.paddle import Paddle
from rewrite.dialects.paddle.effects import is_random
from rewrite.ir.graph import Graph, Op
from tests.support.paddle_programs import built

#: Paddle's words for them speak of samples or of shuffling, but they draw nothing on the trainer.
DETERMINISTIC = """bicubic_interp bilinear_interp channel_shuffle create_py_reader crf_decoding
    cross_entropy deformable_psroi_pooling distributed_lookup_table distributed_push_sparse
    fused_multi_transformer_int8_xpu fused_multi_transformer_xpu generate_mask_labels grid_sampler
    index_sample linear_chain_crf linear_interp nearest_interp pixel_shuffle pixel_unshuffle
    random_routing rank_loss roi_align shuffle_channel stft trilinear_interp yolo_box
    yolov3_loss""".split()


def is_pure(op_type):
    graph = Graph(Paddle())
    return graph.dialect.is_pure(Op(op_type, graph.root, [], []))


def test_every_op_that_paddle_describes_as_random_is_known_to_be():
    words = re.compile("random|sampl|shuffl|noise|dropout|seed", re.I)
    suspects = {p.type for p in framework.get_all_op_protos() if words.search(str(p))}
    assert len(suspects) > 50
    assert {name for name in suspects if not is_random(name)} == set(DETERMINISTIC)


def test_no_op_without_results_is_pure():
    silent = [proto.type for proto in framework.get_all_op_protos() if not proto.outputs]
    assert "assert" in silent
    assert not list(filter(is_pure, [*silent, "check_numerics", "graph_sample_neighbors"]))


@pytest.mark.parametrize(
    ("op_type", "draw"),
    [
        ("poisson", paddle.poisson),
        ("rrelu", paddle.nn.functional.rrelu),
        ("exponential", paddle.tensor.random.exponential_),
        ("dropout", paddle.nn.functional.dropout),
    ],
)
def test_stages_share_one_random_draw(op_type, draw):
    def body():
        with static.device_guard("gpu:all"):
            noise = draw(paddle.full([4], 3.0))
        with static.device_guard("gpu:0"):
            hidden = static.data("x", [4]) + noise
        with static.device_guard("gpu:1"):
            return hidden - noise

    parts = rewrite.load("infer.split").apply(built(body)[0], {"init_comm": False}).parts
    assert sum(op.type == op_type for part in parts.values() for op in part.global_block().ops) == 1
