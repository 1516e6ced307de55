"""A parameter server in process, with plain SGD, and the jobs that train against it."""

from collections import deque

import numpy as np

from tests.support.machines import (
    BATCH,
    STEPS,
    Machine,
    assert_same_parameters,
    batch,
    first_parameters,
    ignore,
    ops_of,
    train_alone,
)
from tests.support.recommenders import RATE


class Server:
    """It knows its tables only from the `tables` that the pipeline reported."""

    def __init__(self, main, tables, mode="async"):
        updates = [op for op in ops_of(main) if "Param" in op.inputs]
        owner = {op.inputs["Grad"][0]: op.inputs["Param"][0] for op in updates}
        self.parameters, self._mode, self._waiting = first_parameters(main), mode, []
        self._tables = {t["table_id"]: [owner[g] for g in t["grads"]] for t in tables}
        self.handlers = {
            "distributed_lookup_table": self._pull,
            "distributed_push_sparse": self._push,
            "send": self._send_changed_rows if mode == "geo" else self._send,
            "send_barrier": self._apply_dense,
        }
        self._dense = [n for t in tables if t["kind"] != "sparse" for n in self._names(t)]

    def _names(self, attrs):
        return self._tables[attrs["table_id"]]

    def _pull(self, machine, op, arrays):
        (name,), found = self._names(op.attrs), []
        for ids in map(arrays.get, op.inputs["Ids"]):
            assert (ids.ndim, ids.dtype) == (2, np.int64), "Paddle's pull takes no other ids"
            if op.attrs["lookup_table_version"] == "lookup_table":
                ids = ids.squeeze(-1)
            found.append(self.parameters[name][ids] * (ids != op.attrs["padding_idx"])[..., None])
        return found

    def _push(self, machine, op, arrays):
        """As in Paddle, gradients are scaled in place by the number of ids, if all agree on it."""
        (name,), slots = self._names(op.attrs), [arrays[name] for name in op.inputs["Ids"]]
        assert all(ids.dtype == np.int64 for ids in slots), "Paddle's push takes no other ids"
        scale = len(slots[0]) if len(set(map(len, slots))) == 1 else 1
        gradients = [arrays[name] * scale for name in op.outputs["Outputs"]]
        for ids, rows in zip(slots, gradients, strict=True):
            real = ids.ravel() != op.attrs["padding_idx"]
            step = rows.reshape(ids.size, op.attrs["size"])[real] * (RATE / BATCH)
            np.subtract.at(self.parameters[name], ids.ravel()[real], step)
        return gradients

    def _send(self, machine, op, arrays):
        self._waiting += zip(self._names(op.attrs), map(arrays.get, op.inputs["X"]), strict=True)
        if self._mode == "async":
            self._apply_dense(machine, op, arrays)

    def _apply_dense(self, machine, op, arrays):
        while self._waiting:
            name, gradient = self._waiting.pop()
            self.parameters[name] -= RATE * gradient

    def _send_changed_rows(self, machine, op, arrays):
        (name,), (gradient,) = self._names(op.attrs), op.inputs["X"]
        assert gradient not in arrays, f"{gradient} is dense, so it names no rows"
        rows = machine.read_rows(gradient)["rows"]
        self.parameters[name][rows] = machine.read(name)[rows]

    def end_step(self, machine):
        """The communicator's work: it trades the dense parameters."""
        for name in filter(machine.holds, self._dense):
            if self._mode == "geo":
                self.parameters[name] = machine.read(name)
            else:
                machine.write(name, self.parameters[name])


def train_with_server(main, result, mode):
    """The server's parameters after one trainer has trained."""
    server = Server(main, result.meta["tables"], mode)
    trainer = Machine(result.program, result.startup, server.parameters, server.handlers)
    for step in range(STEPS):
        trainer.begin_step(batch(main, step))
        trainer.run()
        server.end_step(trainer)
    return server.parameters


class Tour:
    """The parts of a heter or FL job. Messages go by the endpoints that the ops name."""

    def __init__(self, main, result, fed):
        self._main, self._fed, self._mail = main, fed, deque()
        parts = {name: result.part(name) for name in result.parts}
        self._server = server = Server(main, parts[fed[0]].meta["tables"])
        handlers = server.handlers | {"send_and_recv": self._post, "heter_listen_and_serv": ignore}
        self._machines, self._routes = {}, {}
        for name, part in parts.items():
            machine = Machine(part.program, part.startup, server.parameters, handlers)
            (listener,) = ops_of(part.program, "heter_listen_and_serv")
            for route in listener.attrs["message_to_block_id"]:
                message, block = route.split(":")
                self._routes[listener.attrs["endpoint"], message] = machine, int(block)
            self._machines[name] = machine

    def _post(self, machine, op, arrays):
        side = "next" if op.attrs["mode"] == "forward" else "previous"
        addresses = [(e, op.attrs["message_name"]) for e in op.attrs[f"{side}_endpoints"]]
        (route,) = filter(None, map(self._routes.get, addresses))
        *names, last = op.attrs["send_var_name"]
        assert last == "microbatch_id"
        cargo = {n: arrays[n] if n in arrays else machine.read_rows(n) for n in names}
        self._mail.append((*route, cargo))

    def train(self):
        for step in range(STEPS):
            for name, machine in self._machines.items():
                machine.begin_step(batch(self._main, step) if name in self._fed else {})
                machine.run()
            served = 0
            while self._mail:
                machine, block, cargo = self._mail.popleft()
                for name, data in cargo.items():
                    machine.receive(name, data)
                machine.run(block)
                served += 1
            assert served == len(self._routes), "a served block got no message"
            for machine in self._machines.values():
                self._server.end_step(machine)
        parameters = self._server.parameters
        for machine in self._machines.values():  # What a part updates itself never leaves it.
            updated = {name for block in machine.ops for op in block for name in op.writes}
            parameters |= {name: machine.read(name) for name in updated & parameters.keys()}
        return parameters


def check_tour(main, startup, result, fed, dense_gradients=("emb",)):
    want = train_alone(main, startup, dense_gradients)
    assert_same_parameters(Tour(main, result, fed).train(), want)


def machines(*sizes):
    """The parameters of a job whose stages have so many machines."""
    endpoints = [f"127.0.0.1:{6100 + i}" for i in range(sum(sizes))]
    return {
        "trainer_endpoints": endpoints[: sizes[0]],
        "heter_endpoints": endpoints[sizes[0] :],
        "stage_trainers": list(sizes),
    }
