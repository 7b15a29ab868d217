"""Real processes that start with the heavy libraries loaded, which saves ten seconds each."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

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
        with self._folder:
            printed = [stream.read_text() for stream in self._streams]
        return subprocess.CompletedProcess([], self.process.exitcode, *printed)


def command(*arguments, **options):
    return Fork("rankloom", *arguments, **options).wait()


def _run(module, arguments, env, cwd, streams):
    os.environ.update(env)
    os.chdir(cwd)
    for descriptor, stream in enumerate(streams, 1):
        os.dup2(os.open(stream, os.O_WRONLY | os.O_CREAT), descriptor)
    sys.stdout.reconfigure(line_buffering=True)
    sys.argv[1:] = map(str, arguments)
    runpy.run_module(module, run_name="__main__", alter_sys=True)
