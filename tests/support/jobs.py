"""Starts the processes of a job on 127.0.0.1, and ends them."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from rewrite.dialects.paddle.jobs.peers import free_ports

HOST, SECONDS = "127.0.0.1", 120
ROOT = Path(__file__).parents[2]


def endpoints(count):
    return [f"{HOST}:{port}" for port in free_ports(HOST, count)]


class Child:
    def __init__(self, command, log, cwd, env):
        env = os.environ | {"PYTHONPATH": str(ROOT), "OMP_NUM_THREADS": "1"} | (env or {})
        options = dict(cwd=cwd, env=env, stdout=log, stderr=log, start_new_session=True)
        self.process, self._log = subprocess.Popen(command, **options), log

    def wait(self):
        """Its exit status and its output."""
        status = self.process.wait(SECONDS)
        self._log.seek(0)
        return status, self._log.read()

    def succeeds(self):
        status, said = self.wait()
        assert status == 0, said[-3000:]
        return said

    def end(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@contextmanager
def started(*commands, cwd, env=None):
    with ExitStack() as stack:
        children = []
        for command in commands:
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            children.append(Child(command, log, cwd, env))
            stack.callback(children[-1].end)
        yield children


def run_on_loopback(command, seconds, env=None, **options):
    """The exit status and output of a command that may be torchrun."""
    loopback = {
        "PET_MASTER_ADDR": HOST,
        "PET_MASTER_PORT": str(free_ports(HOST, 1)[0]),
        "PET_LOCAL_ADDR": HOST,
        "GLOO_SOCKET_IFNAME": "lo",
    }
    env = os.environ | loopback | (env or {})
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True, **options) as job:
        try:
            said = job.communicate(timeout=seconds)[0]
        finally:
            job.terminate()  # torchrun then ends its workers, which a SIGKILL would leave running.
    return job.returncode, said


def under_the_launcher(script, *options, cwd):
    """What the script's processes print. It is given the folder `job`."""
    command = [sys.executable, "-m", "paddle.distributed.launch", "--host", HOST, *options]
    with started([*command, script, "job"], cwd=cwd) as (launcher,):
        launcher.succeeds()
    return "".join(path.read_text() for path in sorted((cwd / "log").glob("*log.*")))
