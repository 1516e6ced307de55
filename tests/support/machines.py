"""Runs a program on Paddle's executor, with Python standing in for the ops that talk."""

import ctypes
import zlib
from functools import cached_property

import numpy as np
from paddle.base import core
from paddle.base.proto import framework_pb2 as pb

BATCH, STEPS, FED_IDS = 8, 3, 6
_INTEGERS = {pb.VarType.INT64: "int64", pb.VarType.INT32: "int32"}
_CONTROL_FLOW = ("conditional_block", "conditional_block_grad", "while", "while_grad")
_LOOKUP_GRADS = ("lookup_table_grad", "lookup_table_v2_grad")


class Op:
    """A plain view of an OpDesc."""

    def __init__(self, desc):
        self.desc, self.type = desc, desc.type
        self.inputs = {port.parameter: list(port.arguments) for port in desc.inputs}
        self.outputs = {port.parameter: list(port.arguments) for port in desc.outputs}

    @cached_property
    def attrs(self):
        return {attr.name: _attribute(attr) for attr in self.desc.attrs}

    @property
    def reads(self):
        """Also what the ports do not show."""
        names = [name for held in self.inputs.values() for name in held]
        if self.type == "distributed_push_sparse":
            names += self.outputs["Outputs"]
        return self.attrs["send_var_name"][:-1] if self.type == "send_and_recv" else names

    @property
    def writes(self):
        return [name for held in self.outputs.values() for name in held]


def ignore(machine, op, arrays):
    """The handler of an op that has nothing to do here."""


def _attribute(attr):
    held = [value for field, value in attr.ListFields() if field.name not in ("name", "type")]
    value = held[0] if held else []
    return list(value) if hasattr(value, "append") else value


def desc_of(program):
    return pb.ProgramDesc.FromString(program)


def ops_of(program, *types, block=None):
    blocks = [b for b in desc_of(program).blocks if block in (None, b.idx)]
    return [Op(op) for b in blocks for op in b.ops if not types or op.type in types]


def _noise(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def _shape(var):
    kind = var.type
    return list(
        (kind.selected_rows if kind.HasField("selected_rows") else kind.lod_tensor.tensor).dims
    )


def first_parameters(main):
    variables = desc_of(main).blocks[0].vars
    return {
        var.name: _noise(var.name).uniform(-0.5, 0.5, _shape(var)).astype("float32")
        for var in variables
        if var.is_parameter
    }


def batch(main, step):
    feed = {}
    for var in filter(lambda var: var.need_check_feed, desc_of(main).blocks[0].vars):
        noise, shape = _noise(var.name, step), [2 if dim < 0 else dim for dim in _shape(var)]
        if _shape(var)[0] < 0:
            shape[0] = BATCH * (3 if var.name.endswith("_x3") else 1)
        if dtype := _INTEGERS.get(var.type.lod_tensor.tensor.data_type):
            feed[var.name] = noise.integers(0, FED_IDS, shape, dtype)
        else:
            feed[var.name] = noise.uniform(0, 1, shape).astype("float32")
    return feed


class Machine:
    """One process of a job. Each of `handlers` gets this machine, an op and its arrays by name.

    It refuses to run a block in which an op reads what nothing wrote.
    """

    def __init__(self, main, startup, parameters, handlers=None, dense_gradients=()):
        self._handlers, self._place = handlers or {}, core.CPUPlace()
        self._executor, self._root = core.Executor(self._any_place()), core.Scope()
        self.ops = [[Op(op) for op in block.ops] for block in desc_of(main).blocks]
        self.declared = {var.name for block in desc_of(main).blocks for var in block.vars}
        initialisers = ops_of(startup)
        self._absent = {op.writes[0] for op in initialisers if op.type == "fake_init"}
        self._kept = {name for op in initialisers for name in op.writes} - self._absent
        self._programs = [self._runnable(each, dense_gradients) for each in (main, startup)]
        self.scope = self._root
        self._execute(self._programs[1], 0)
        for name in self._kept & parameters.keys():
            self.write(name, parameters[name])

    def _any_place(self):
        place = core.Place()
        place.set_place(self._place)
        return place

    def _runnable(self, program, dense_gradients):
        desc = desc_of(program)
        prefixes = tuple(f"{name}@GRAD" for name in dense_gradients)
        for block in desc.blocks:
            for var in block.vars:  # Only a server can fill a table that is declared as rows.
                dense = var.name in self._kept or var.name.startswith(prefixes)
                if dense and var.type.type == pb.VarType.SELECTED_ROWS:
                    var.type.lod_tensor.tensor.CopyFrom(var.type.selected_rows)
                    var.type.type = pb.VarType.LOD_TENSOR
            for op in block.ops:
                view = Op(pb.OpDesc.FromString(op.SerializeToString()))
                for attr in op.attrs:
                    if attr.name == "op_device":
                        attr.s = ""
                    if attr.name == "is_sparse" and op.type in _LOOKUP_GRADS:
                        attr.b &= view.inputs["W"][0] not in dense_gradients
                if op.type in self._handlers:
                    op.CopyFrom(self._stand_in(view, block))
        return core.ProgramDesc(desc.SerializeToString())

    def _stand_in(self, op, block):
        """A py_func op. Its handler returns the op's results, or None to leave them alone."""
        handler = self._handlers[op.type]
        sparse = {v.name for v in block.vars if v.type.type == pb.VarType.SELECTED_ROWS}
        reads = [name for name in op.reads if name not in sparse | self._absent]
        writes = op.writes or [self._token(block)]

        def call(*operands):
            given = dict(zip(reads, operands, strict=True))
            made = handler(self, op, {name: np.array(tensor) for name, tensor in given.items()})
            if made is not None:
                return tuple(map(self._tensor, made))
            token = self._tensor(np.zeros(1, "float32"))
            return tuple(given.get(name, token) for name in writes)

        # Paddle lets go of its callbacks after Python has ended, and crashes if that frees one.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(call))
        desc = pb.OpDesc(type="py_func")
        desc.inputs.add(parameter="X", arguments=reads)
        desc.outputs.add(parameter="Out", arguments=writes)
        number = core._append_python_callable_object_and_return_id(call)
        desc.attrs.add(name="forward_callable_id", type=pb.INT, i=number)
        desc.attrs.add(name="backward_callable_id", type=pb.INT, i=-1)
        desc.attrs.add(name="backward_skip_vars", type=pb.STRINGS)
        return desc

    @staticmethod
    def _token(block):
        var = block.vars.add(name=f"@token{block.idx}.{len(block.vars)}")
        var.type.type = pb.VarType.LOD_TENSOR
        var.type.lod_tensor.tensor.data_type = pb.VarType.FP32
        return var.name

    def _tensor(self, array):
        tensor = core.LoDTensor()
        tensor.set(array, self._place)
        return tensor

    def _execute(self, program, block):
        prepared = self._executor.prepare(program, block, [], True)
        self._executor.run_prepared_ctx(prepared, self.scope, False, True, True)

    def begin_step(self, feed):
        """Nothing but the persistable variables is left of the step before."""
        self._root.drop_kids()
        self.scope, self._written = self._root.new_scope(), set(self._kept)
        for name in feed.keys() & self.declared:
            self.receive(name, feed[name])

    def receive(self, name, data):
        assert name in self.declared, f"{name} is sent to a part that does not declare it"
        self._written.add(name)
        if isinstance(data, tuple):  # Data, and the lengths of its sequences.
            self.receive(name, data[0])
            self.scope.var(name).get_tensor().set_recursive_sequence_lengths(data[1])
            return
        if isinstance(data, np.ndarray):
            self.scope.var(name).get_tensor().set(data, self._place)
            return
        rows = self.scope.var(name).get_selected_rows()
        rows.set_height(data["height"])
        rows.set_rows(data["rows"])
        rows.get_tensor().set(data["values"], self._place)

    def run(self, block=0):
        self._check(block)
        self._execute(self._programs[0], block)

    def _check(self, block):
        for op in self.ops[block]:
            needed = set(op.reads) - self._written - {"@EMPTY@"}
            if op.type in ("distributed_lookup_table", *_LOOKUP_GRADS):  # They want only its shape.
                needed -= set(op.inputs["W"])
            if op.type in _CONTROL_FLOW:
                self._check(op.attrs["sub_block"])
            else:
                assert not needed, f"{op.type} reads {sorted(needed)}, which nothing wrote"
            self._written.update(op.writes)

    def holds(self, name):
        return name in self._kept and name in self.declared

    def read(self, name):
        return np.array(self.scope.find_var(name).get_tensor())

    def read_rows(self, name):
        rows = self.scope.find_var(name).get_selected_rows()
        values = np.array(rows.get_tensor())
        return {"height": rows.height(), "rows": list(rows.rows()), "values": values}

    def write(self, name, array):
        self.scope.find_var(name).get_tensor().set(array, self._place)


def train_alone(main, startup, dense_gradients=(), batches=None):
    """The parameters after the program has trained with no server.

    Paddle's sparse gradient updates padded rows, which its dense one and a push both skip. The
    tables in `dense_gradients` get the dense one.
    """
    parameters = first_parameters(main)
    machine = Machine(main, startup, parameters, dense_gradients=dense_gradients)
    for feed in batches or [batch(main, step) for step in range(STEPS)]:
        machine.begin_step(feed)
        machine.run()
    return {name: machine.read(name) for name in parameters}


def assert_same_parameters(got, want):
    assert got.keys() == want.keys()
    for name in want:
        assert np.isfinite(want[name]).all()
        message = f"{name} is trained differently"
        np.testing.assert_allclose(got[name], want[name], 1e-4, 1e-5, err_msg=message)
