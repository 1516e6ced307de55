"""Small recommendation programs: recipes, Hypothesis strategies for them, and their builder."""

import math
import warnings

import paddle
from attrs import evolve, frozen
from hypothesis import settings
from hypothesis import strategies as st
from paddle import static

ROWS, WIDTH, RATE = 6, 4, 0.5
WAYS = ("fed", "hashed", "buffered", "bumped", "chained")
#: Beside one id for each example as [B, 1]: the dims that follow B, for each layout of ids.
LAYOUTS = {"vector": [], "matrix": [3], "cube": [3, 2], "flattened": [3], "fed flat": [3]}


@frozen
class Table:
    name: str
    version: int = 1
    trained: bool = True
    clipped: bool = False
    decayed: bool = False
    #: A matmul reads it too.
    tied: bool = False
    #: Multiplies the learning rate.
    rate: float = 1.0


@frozen
class Lookup:
    table: Table
    #: `hashed`: computed just before. `buffered`: written over the last lookup's ids.
    #: `bumped`: changed in place after another op read them. `chained`: made from earlier rows.
    ids: str = "fed"
    padding: int | None = None
    #: `ignored`: no gradient reaches the rows. `branch`: it is looked up inside a `cond`.
    use: str = "plain"
    #: A key of `LAYOUTS`. `flattened` ids are reshaped to [3B, 1], and `fed flat` ones come so.
    layout: str | None = None
    dtype: str = "int64"


@frozen
class Stage:
    """Features, joined with the result of the stage before, and one layer."""

    lookups: tuple[Lookup, ...] = ()
    device: str | None = None
    dense_feature: bool = False
    #: The last stage reads its result directly too.
    skips: bool = False
    #: It also runs a layer whose weights all such stages share.
    shares_layer: bool = False
    #: Multiplies the learning rate of the layer's weights.
    rate: float = 1.0


@frozen
class Model:
    stages: tuple[Stage, ...]
    clip: str | None = None
    decayed: bool = False

    @property
    def lookups(self):
        return [lookup for stage in self.stages for lookup in stage.lookups]

    @property
    def plain_tables(self):
        """Those whose optimizer gets just what the lookups' gradient ops make."""
        tables = {lookup.table for lookup in self.lookups}
        return {t.name for t in tables if not (t.decayed or t.tied or (t.clipped and self.clip))}


def programs(model, *arguments, **options):
    """The bytes of the main and startup programs to which a function adds its ops."""
    paddle.enable_static()
    main, startup = static.Program(), static.Program()
    quietly = warnings.catch_warnings(action="ignore")  # Paddle warns about its own operators.
    with quietly, paddle.utils.unique_name.guard(), static.program_guard(main, startup):
        model(*arguments, **options)
    return main.desc.serialize_to_string(), startup.desc.serialize_to_string()


def ids(name, lod_level=0):
    return static.data(name, [-1, 1], "int64", lod_level)


def floats(name, width=2):
    return static.data(name, [-1, width], "float32")


def look_up(slot, table=Table("emb"), padding=None, **options):
    attr = paddle.ParamAttr(
        table.name,
        trainable=table.trained,
        need_clip=table.clipped,
        learning_rate=table.rate,
        regularizer=paddle.regularizer.L2Decay(0.2) if table.decayed else None,
    )
    options |= {"padding_idx": padding, "param_attr": attr}
    if table.version == 1:
        return static.nn.sparse_embedding(slot, [ROWS, WIDTH], **options)
    if slot.dtype == paddle.int32:
        return paddle.nn.Embedding(ROWS, WIDTH, padding, True, attr)(slot).reshape([-1, WIDTH])
    return static.nn.embedding(slot, [ROWS, WIDTH], True, **options).reshape([-1, WIDTH])


def layer(*features, **options):
    return static.nn.fc(paddle.concat(features, axis=1), WIDTH, activation="tanh", **options)


def minimize(*features, clip=None, optimizer=paddle.optimizer.SGD):
    """Ends a model with a loss and its optimizer."""
    error = static.nn.fc(paddle.concat(features, axis=1), 1) - floats("label", 1)
    optimizer(RATE, grad_clip=_CLIPS[clip]()).minimize(paddle.mean(paddle.square(error)))


_CLIPS = {
    None: lambda: None,
    "norm": lambda: paddle.nn.ClipGradByNorm(0.1),
    "global": lambda: paddle.nn.ClipGradByGlobalNorm(0.1),
}


def build(model):
    return programs(_add_ops, model)


def _add_ops(model):
    builder, hidden, skipped = _Builder(), [], []
    decay = paddle.regularizer.L2Decay(0.1) if model.decayed else None
    for number, stage in enumerate(model.stages):
        with static.device_guard(stage.device):
            features = builder.features(stage, number) + hidden
            weights = paddle.ParamAttr(regularizer=decay, learning_rate=stage.rate)
            hidden = [layer(*features, weight_attr=weights)]
            if stage.shares_layer:
                hidden = [layer(*hidden, weight_attr="shared.w", bias_attr=False)]
            skipped += hidden * stage.skips
    with static.device_guard(model.stages[-1].device):
        minimize(*hidden, *skipped, clip=model.clip)


class _Builder:
    def __init__(self):
        self._slots = 0

    def features(self, stage, number):
        self._buffer, self._features = None, []
        if stage.dense_feature or not (stage.lookups or number):
            self._features.append(floats(f"dense{number}"))
        for lookup in stage.lookups:
            slot = self._laid_out(lookup) if lookup.layout else self._ids(lookup.ids)
            if lookup.table.version == 2 and lookup.dtype != "int64":
                slot = paddle.cast(slot, lookup.dtype)
            rows = self._rows(lookup, slot)
            self._features.append(rows)
        for table in dict.fromkeys(each.table for each in stage.lookups if each.table.tied):
            weights = static.default_main_program().global_block().var(table.name)
            self._features.append(paddle.matmul(rows, weights, transpose_y=True))
        return self._features

    def _ids(self, how):
        self._slots += 1
        slot = ids(str(self._slots))
        if how == "hashed":
            return (slot * 5 + 1) % ROWS
        if how == "buffered":
            self._buffer = paddle.assign(slot, self._buffer)
            return self._buffer
        if how == "bumped":
            position = paddle.assign(slot)
            self._features.append(paddle.cast(position, "float32") / ROWS)
            paddle.assign((slot + 1) % ROWS, position)
            return position
        if how == "chained" and self._features:
            chosen = paddle.argmax(self._features[-1], axis=1, keepdim=True)
            chosen.stop_gradient = True
            return chosen
        return slot

    def _laid_out(self, lookup):
        self._slots += 1
        if lookup.layout == "fed flat":
            return ids(f"{self._slots}_x3")
        dims = LAYOUTS[lookup.layout] + [1] * (lookup.table.version == 1)
        slot = static.data(str(self._slots), [-1, *dims], "int64")
        return slot.reshape([-1, 1]) if lookup.layout == "flattened" else slot

    def _rows(self, lookup, slot):
        def rows():
            found = look_up(slot, lookup.table, lookup.padding)
            if lookup.layout is None:
                return found
            return found.reshape([-1, math.prod(LAYOUTS[lookup.layout]), WIDTH]).mean(1)

        if lookup.use == "branch":
            outer, gate = rows(), paddle.sum(slot) % 2 == 0
            return static.nn.cond(gate, lambda: outer + paddle.tanh(rows()), lambda: outer * 2)
        found = rows()
        found.stop_gradient |= lookup.use == "ignored"
        return paddle.tanh(found) if lookup.use == "squashed" else found


def share(fraction):
    """Settings for a part of the profile's examples: each takes a fifth of a second."""
    return settings(max_examples=int(settings().max_examples * fraction))


def _rarely():
    return st.sampled_from([False, False, False, True])


@st.composite
def tables(draw, name):
    table = Table(name, draw(st.sampled_from([1, 2])), trained=not draw(_rarely()))
    # Paddle's own backward pass ties and decays only the tables of version 2.
    tied, decayed = (table.version == 2 and draw(_rarely()) for _ in range(2))
    # A table of version 1 has no memory of its own, so it cannot be left untrained.
    trained = table.trained or table.version == 1
    table = evolve(table, trained=trained, clipped=draw(_rarely()), rate=draw(_rates()))
    return evolve(table, decayed=decayed, tied=tied)


def _rates():
    return st.sampled_from([1.0, 1.0, 1.0, 0.25, 0.0])


@st.composite
def _lookup(draw, pool, ways, branches):
    table = draw(st.sampled_from(pool))
    uses = ["plain", "squashed"] * 2 + ["ignored"]
    # In Paddle a sparse gradient cannot leave a branch, so only a plain table's may be made there.
    uses += ["branch"] * (branches and not (table.clipped or table.decayed or table.tied))
    how, padding, use = (draw(st.sampled_from(x)) for x in (ways, [None, 0, 3], uses))
    if ways != WAYS:
        return Lookup(table, how, padding, use)
    layout = draw(st.sampled_from([None] * 4 + [*LAYOUTS]))
    return Lookup(table, how, padding, use, layout, "int32" if draw(_rarely()) else "int64")


def lookups(pool, ways=WAYS, branches=True, min_size=0):
    return st.lists(_lookup(pool, ways, branches), min_size=min_size, max_size=4).map(tuple)


def _pools(prefix):
    return st.integers(1, 2).flatmap(
        lambda count: st.tuples(*(tables(f"{prefix}{i}") for i in range(count)))
    )


def _models(stages, clips=(None, None, "norm", "global")):
    return st.builds(Model, stages, st.sampled_from(clips), st.booleans())


def recommenders(branches=True):
    """Models for one machine."""
    stage = _pools("emb").flatmap(
        lambda pool: st.builds(Stage, lookups(pool, WAYS, branches, 2), st.none(), st.booleans())
    )
    return _models(st.tuples(st.builds(evolve, stage, rate=_rates())))


@st.composite
def gpu_recommenders(draw):
    """Models whose ids are all fed, and whose tables are plain."""
    pool = [Table(table.name, table.version) for table in draw(_pools("emb"))]
    stage = st.builds(Stage, lookups(pool, ["fed"], False, 1), st.none(), *[st.booleans()] * 3)
    return draw(_models(st.tuples(stage, stage)))


@st.composite
def staged_recommenders(draw):
    """Models that alternate between the CPU and a GPU, and look rows up on any of them."""
    pool, flags = draw(_pools("emb")), [st.booleans(), _rarely(), _rarely()]
    devices = ["cpu", "gpu", "cpu", "gpu"][: draw(st.integers(2, 4))]
    stages = [st.builds(Stage, lookups(pool), st.just(device), *flags) for device in devices]
    return draw(_models(st.tuples(*stages)))


@st.composite
def federated_recommenders(draw):
    """Models of two parties, each with its own tables."""
    stages = [
        st.builds(Stage, lookups(draw(_pools(prefix))), st.just(device), st.booleans(), _rarely())
        for prefix, device in (("emb_a", "gpu:0"), ("emb_b", "gpu:1"))
    ]
    return draw(_models(st.tuples(*stages), clips=(None, "norm")))
