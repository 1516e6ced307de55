import shutil
from pathlib import Path

import pytest

import rewrite
from rewrite.cli import main
from rewrite.dialects.paddle import Paddle
from rewrite.dialects.paddle.parts.check import transfer_faults
from rewrite.io.files import source_of
from rewrite.io.graph_reader import read_graph

#: What PaddlePaddle 2.6.2's own inference split makes of two programs.
MADE_BY_PADDLE = Path(__file__).parents[2] / "data" / "transfers"

DECLARATIONS = """dialect paddle
input x: f32[_, 4]  input go: bool[1]  var a: f32[_, 4]  var b: f32[_, 4]  var c: f32[_, 4]
"""
MAKE = "tanh(X: x) -> (Out: a)  sin(X: x) -> (Out: b) "
ONCE = 'fill_constant(shape=[1], dtype="bool") -> (Out: go)'


def graph(text):
    return read_graph(source_of(DECLARATIONS + text, "<part>"), lambda name, span: Paddle)


def faults(*mains, startups=(), **options):
    parts = {f"rank{rank}": graph(text) for rank, text in enumerate(mains)}
    return transfer_faults(parts, dict(zip(parts, map(graph, startups), strict=False)), **options)


def send(name, peer=1, ring=20, more=""):
    return f"send_v2(X: {name}, peer={peer}, ring_id={ring}{more}) "


def recv(name, peer=0, ring=20, dtype="f32", shape="[2, 4]"):
    attrs = f'peer={peer}, ring_id={ring}, dtype="{dtype}", out_shape={shape}'
    return f"recv_v2({attrs}) -> (Out: {name}) "


def loop(body, ending="logical_not(X: go) -> (Out: go)"):
    return f"while(Condition: go, sub_block=block {{ {body} {ending} }}) "


def join(ring, place, *ranks):
    attrs = f'ring_id={ring}, rank={place}, nranks={len(ranks)}, endpoints="{",".join(ranks)}"'
    return f"c_comm_init({attrs}) "


def reduce(name, ring=0):
    return f"c_allreduce_sum(X: {name}, ring_id={ring}) -> (Out: {name}) "


@pytest.mark.parametrize(
    "mains",
    [
        [MAKE + send("a") + send("b"), recv("a") + recv("b")],
        [MAKE + send("a") + recv("c", 1), recv("a") + send("a", 0)],
        [MAKE + send("a"), recv("c")],
        [loop(MAKE + loop(send("a"))), loop(loop(recv("a")))],
        [loop(MAKE + send("a"), ONCE), loop(recv("a"), ONCE)],
        [MAKE + send("a"), recv("a") + send("a", ring=21), recv("a", ring=21)],
        [MAKE + reduce("a") + send("a")] * 2 + [recv("a") + reduce("a") + reduce("a")] * 2,
        [MAKE + send("a", 2, 0) + send("a", 1, 0), recv("a", 0, 0), recv("a", 0, 0)],
    ],
    ids=[
        "in order",
        "and back",
        "renamed",
        "loops",
        "one turn",
        "relay",
        "columns",
        "one ring for all",
    ],
)
def test_parts_that_fit(mains):
    assert faults(*mains) == []


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (send("a"), "", "rank0's send_v2(a) has no other end"),
        (send("a", 0), recv("a"), "its peer is place 0 of ring 20, which joins rank0, rank1"),
        (send("a") + send("b"), recv("a"), "waits to send b to rank1 (which has finished)"),
        (send("a"), recv("a") + recv("b"), "waits to receive b from rank0 (which has finished)"),
        (send("a") + send("b"), recv("b") + recv("a"), "rank0 sends a where rank1 receives b"),
        (send("a"), recv("a", dtype="i32"), "sends a as f32, but rank1 receives it as i32"),
        (send("a"), recv("a", shape="[2, 5]"), "receives it with the shape [2, 5]"),
        (send("a"), recv("a", shape="[-1, 4]"), "receives it with the shape [-1, 4]"),
        (send("a", more=", dynamic_shape=true"), recv("a"), "receives it without its shape"),
        (send("a"), loop(recv("a")), "are not in the same loop or branch"),
        (loop(send("a") + send("b")), loop(recv("a")) + loop(recv("b")), "not in the same loop"),
        (loop(send("a"), ""), loop(recv("a")), "rank0 never leaves while(go)"),
        (
            loop(send("a"), "less_than(X: x, Y: a) -> (Out: go)"),
            loop(recv("a")),
            "it is not told when the others do",
        ),
        (
            send("a") + recv("c", 1),
            MAKE + send("b", 0) + recv("c"),
            "deadlock: rank0 waits to send a to rank1 on ring 20, while rank1 waits to send b",
        ),
        (send("a") + send("b", ring=21), recv("b", ring=21) + recv("a"), "deadlock"),
        (send("a") + reduce("b", 1), MAKE + reduce("b", 1) + recv("a"), "waits in c_allreduce_sum"),
        ("", "cos(X: a) -> (Out: c)", "rank1 reads a in cos(a) -> (c), but never gets it"),
        (send("a"), "cos(X: a) -> (Out: c) " + recv("a"), "but gets it too late"),
        (loop(send("a")), loop("cos(X: a) -> (Out: c) " + recv("a")), "but gets it too late"),
    ],
)
def test_each_fault_is_named(first, second, message):
    assert message in "\n".join(faults(MAKE + first, second))


def test_three_parts_that_wait_in_a_circle():
    (fault,) = faults(
        MAKE + send("a") + recv("c", 1, 22),
        MAKE + send("a", ring=21) + recv("c"),
        MAKE + send("a", 0, 22) + recv("c", ring=21),
    )
    assert fault.startswith("deadlock") and fault.count("waits to send a") == 3


def test_columns_are_checked_each_for_itself():
    mains = [MAKE + send("a"), MAKE + send("a"), recv("a"), recv("a", dtype="i64")]
    assert faults(*mains) == ["rank1 sends a as f32, but rank3 receives it as i64"]


def test_parts_count_by_their_numbers():
    senders = [MAKE + send("a")] * 6
    assert faults(*senders, *[recv("a")] * 6) == []


def test_startup_says_who_is_on_a_ring():
    mains = MAKE + send("a", 0), recv("a", 1)
    assert faults(*mains, startups=[join(20, 1, "q", "p"), join(20, 0, "q", "p")]) == []
    assert "no other end" in faults(*mains, startups=[join(20, r, "p", "q") for r in (0, 1)])[0]


@pytest.mark.parametrize(
    ("startups", "message"),
    [
        ([join(20, 0, "p", "q"), ""], "ring 20 has 2 places, but is joined by rank0 at 0"),
        (
            [join(1, 0, "p", "q"), join(1, 1, "p", "q")],
            "rank0 uses ring 20, which it never sets up",
        ),
        (
            [join(20, 0, "p", "q") + MAKE + reduce("a", 20), join(20, 1, "p", "q")],
            "in startup: deadlock: rank0 waits in c_allreduce_sum",
        ),
    ],
)
def test_faults_in_the_set_up(startups, message):
    assert message in faults(MAKE + send("a"), recv("a"), startups=startups)[0]


def test_state_comes_from_a_checkpoint_unless_a_startup_program_makes_it():
    reads, makes = "state w: f32[4] cos(X: w) -> (Out: c)", "state w fill_constant() -> (Out: w)"
    assert faults(reads, reads) == faults(reads, reads, startups=[makes, makes]) == []
    assert "rank1 reads w" in faults(reads, reads, startups=[makes, ""])[0]


def test_any_variable_may_be_fed():
    assert faults("cos(X: a) -> (Out: c)", given=["a"]) == []


def message(name, *names, to="there", mode="forward"):
    side = "next_endpoints" if mode == "forward" else "previous_endpoints"
    sent = ", ".join(f'"{each}"' for each in (*names, "microbatch_id"))
    attrs = f'message_name="{name}", mode="{mode}", {side}=["{to}"], send_var_name=[{sent}]'
    return f"send_and_recv(X: {names[0]}, {attrs}) "


def serve(name, body, at="there"):
    attrs = f'endpoint="{at}", message_to_block_id=["{name}:1"]'
    return f"heter_listen_and_serv({attrs}, optimize_blocks=[block {{ {body} }}]) "


OUT, BACK = "forward_joint_1_2@Heter", "backward_joint_2_1@Heter"
WORK = "elementwise_add(X: a, Y: x) -> (Out: c) "
REPLY = message(BACK, "c", to="here", mode="backward")
AWAIT_REPLY = serve(BACK, "elementwise_add(X: b, Y: c) -> (Out: c)", at="here")


def test_messages_that_fit():
    assert faults(AWAIT_REPLY + MAKE + message(OUT, "a", "x"), serve(OUT, WORK + REPLY)) == []


@pytest.mark.parametrize(
    ("trainer", "worker", "said"),
    [
        (message(OUT, "a"), "", f"rank0 sends the message {OUT}, which no other part serves"),
        ("", serve(OUT, ""), f"rank1 waits for the message {OUT}, which no other part sends"),
        (message(OUT, "a", to="afar"), serve(OUT, ""), "but rank1 listens at there"),
        (message(OUT, "b", "x"), serve(OUT, WORK), "rank1 reads a in elementwise_add"),
        (message(OUT, "a"), serve(OUT, WORK), "rank1 reads x in elementwise_add"),
        (message(OUT, "a", "c"), serve(OUT, ""), "rank0 reads c in send_and_recv"),
        (message(OUT, "a", "lost"), serve(OUT, ""), "rank0 sends lost, which it does not declare"),
        (
            message(OUT, "a", "x"),
            serve(OUT, "var a: i64[_, 4] " + WORK),
            "rank0 sends a as f32[_, 4], but rank1 receives it as i64[_, 4]",
        ),
        (
            serve(BACK, message(OUT, "a", "x"), at="here"),
            serve(OUT, WORK + REPLY),
            "deadlock: rank0 waits for the message",
        ),
    ],
)
def test_each_fault_in_a_message_is_named(trainer, worker, said):
    assert said in "\n".join(faults(MAKE + trainer, worker))


def test_a_pipeline_is_refused_if_its_parts_do_not_fit():
    rules = rewrite.parse("""dialect paddle
        use "stages.rule"
        pipeline careless {
          split op by op.type
          run check_transfers
        }""")
    with pytest.raises(rewrite.RewriteError, match="do not fit together: cos reads a in cos"):
        rules.apply(graph(MAKE + "cos(X: a) -> (Out: c)"))


def test_the_command_accepts_right_parts(capsys):
    assert main(["check-parts", str(MADE_BY_PADDLE / "three_stage_loop")]) == 0
    assert capsys.readouterr().out == "rank0, rank1, rank2: no fault found\n"


def test_the_command_rejects_paddles_tied_weight(capsys):
    assert main(["check-parts", str(MADE_BY_PADDLE / "tied_weight")]) == 1
    assert capsys.readouterr().out.startswith("rank1 reads words in matmul_v2(")


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ([], "cannot read"),
        (["main.pdmodel"], "holds no parts"),
        (["rank0/main.pdmodel"], "is not a Paddle program"),
    ],
)
def test_the_command_explains_a_bad_folder(files, said, tmp_path, capsys):
    for name in files:
        (tmp_path / "out" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "out" / name).write_text("not a program")
    assert main(["check-parts", str(tmp_path / "out")]) == 2
    assert said in capsys.readouterr().err


def test_the_jobs_of_one_rank_are_no_parts(tmp_path, capsys):
    for job in ("forward", "backward"):
        shutil.copytree(MADE_BY_PADDLE / "tied_weight/rank0", tmp_path / job)
    assert main(["check-parts", str(tmp_path)]) == 2
    assert "holds the jobs of one rank" in capsys.readouterr().err
