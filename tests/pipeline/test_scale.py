"""Other processes: a Dask cluster for the data steps, two training workers, and an S3 server."""

import datetime
import shutil
import subprocess

import fsspec
import numpy as np
import pandas as pd
import pytest

from rankloom import api
from rankloom.artifacts.store import Store
from rankloom.data.tensors import list_chunks, read_chunk
from rankloom.rows import log_rows as rows
from tests import forks, logs
from tests.serving.servers import _accepts, free_ports, wait_until


def test_the_data_steps_give_the_same_output_on_dask(tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(rows, "SHARD_ROWS", 1000)
    history = "history={rates: [user], recent_items: 3}"
    folder = logs.save_logs(tmp_path)
    local = logs.run_until("features", logs.make_run(folder, history))
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        runner = "apache_beam.runners.dask.dask_runner.DaskRunner"
        address = f"--dask_client_address={cluster.scheduler_address}"
        beam = f"beam=[--runner={runner}, --dask_partition_size=1, '{address}']"
        run = logs.make_run(folder, history, beam).model_copy(update={"workdir": tmp_path / "dask"})
        remote = logs.run_until("features", run)
        assert all(
            client.run(
                lambda: "rankloom.components.ingest.jobs" in __import__("sys").modules
            ).values()
        )
    pd.testing.assert_frame_equal(
        *(logs.rows_of(f["ingest"], f["sample_space"]) for f in (local, remote))
    )
    for pair in zip(list_chunks(local["features"]), list_chunks(remote["features"]), strict=True):
        np.testing.assert_equal(*map(read_chunk, pair))


def test_two_workers_train_one_model(tmp_path):
    folder = logs.save_logs(tmp_path)
    arguments = ["train", folder / "config.yaml", "--workdir", folder / "work"]
    chief, other = forks.as_workers("rankloom", *arguments)
    assert ("Pushed" in chief, "Pushed" in other, "epoch(s)" in other) == (True, False, True)
    assert Store(str(folder / "work/serving/toy")).live().verdict.metrics["click"].auc > 0.7


@pytest.fixture
def s3(tmp_path, monkeypatch):
    if not shutil.which("weed"):
        pytest.skip("SeaweedFS's `weed` is not on PATH; `make test` installs it")
    parts = ("master", "volume", "filer", "s3")
    names = [f"{part}.port{kind}" for part in parts for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    flags = [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-s3",
        "-s3.port.iceberg=0",
    ]
    flags += [
        f"-dir={tmp_path}",
        "-master.volumeSizeLimitMB=16",
        "-volume.max=50",
        "-volume.minFreeSpace=0",
    ]
    flags += [f"-{name}={port}" for name, port in ports.items()]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "made-up")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
    files = fsspec.filesystem("s3")
    with subprocess.Popen(
        ["weed", "server", *flags], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_until(lambda: _accepts(ports["s3.port"]))
            files.mkdir("feed")
            yield files
        finally:
            server.kill()
            files.clear_instance_cache()


def test_logs_and_the_serving_folder_may_be_on_s3(tmp_path, s3):
    folder = logs.save_logs(tmp_path / "local", days=6)
    s3.put([str(path) for path in folder.glob("*.csv")], "feed/logs/")

    def night(day):
        options = {
            "data": "s3://feed/logs",
            "workdir": tmp_path / f"work{day}",
            "overrides": ["release.folder=s3://feed/serving"],
        }
        return api.train(folder / "config.yaml", date=datetime.date(2026, 1, day), **options)

    assert night(5).outcome.version == 1
    s3.pipe("feed/serving/toy/2/variables/half", b"of an upload that was killed")
    second, store = night(6), Store("s3://feed/serving/toy")
    assert (store.versions(), store.live().warm_started_from) == ([1, 3], 1)
    assert not s3.exists("feed/serving/toy/2/variables/half")
    assert second.load().score(logs.day(7)).click.between(0, 1).all()
    assert night(6).outcome.status == "up to date"
    s3.pipe("feed/serving/toy/3/variables/variables.index", b"cut")
    assert (store.damage(1), "variables.index" in store.damage(3)) == (None, True)
    assert store.roll_back() == ([3], 1)
    assert night(6).outcome.status == "withdrawn"
