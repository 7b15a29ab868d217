"""Real processes that start with the heavy libraries loaded, which saves ten seconds each."""

import json
import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.serving.servers import free_ports

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [
        *("tests.conftest", "tensorflow_recommenders", "tensorflow_data_validation"),
        *("tfx.v1", "scipy.stats"),
    ]
)


class Fork:
    """As `python -m MODULE ARGUMENTS`."""

    def __init__(self, module, *arguments, env=None, cwd=None):
        self._folder = tempfile.TemporaryDirectory()
        self._streams = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        settings = os.environ | (env or {}), cwd or Path.cwd(), self._streams
        self.process = FORKS.Process(target=_run, args=(module, arguments, *settings))
        self.process.start()

    def wait(self):
        self.process.join(400)
        self.process.kill()
        with self._folder:
            printed = [stream.read_text() for stream in self._streams]
        return subprocess.CompletedProcess([], self.process.exitcode, *printed)


def command(*arguments, **options):
    return Fork("rankloom", *arguments, **options).wait()


def as_workers(module, *arguments):
    """Runs it as the two workers of a TensorFlow cluster. Returns what each printed."""
    cluster = {"worker": [f"127.0.0.1:{port}" for port in free_ports(2)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    workers = [Fork(module, *arguments, env={"TF_CONFIG": json.dumps(c)}) for c in configs]
    ended = [worker.wait() for worker in workers]
    assert [done.returncode for done in ended] == [0, 0], ended
    return [done.stdout for done in ended]


def _run(module, arguments, env, cwd, streams):
    os.environ.update(env)
    os.chdir(cwd)
    for descriptor, stream in enumerate(streams, 1):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv[1:] = map(str, arguments)
    runpy.run_module(module, run_name="__main__", alter_sys=True)
