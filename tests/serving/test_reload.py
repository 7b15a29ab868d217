import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rankloom.errors import InputError
from rankloom.serving import Client
from rankloom.serving.server.live_model import LiveModel
from tests.serving.servers import publish, rankloom_serve, wait_until
from tests.serving.toy import ROW, save_toy, write_warm_up

REQUEST = {"user": {"user_id": "", "age": 0}, "items": [{"item id": "abc", "tags": ""}]}


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


DAMAGE = {
    "graph": lambda folder: cut_short(folder / "saved_model.pb"),
    "weights": lambda folder: cut_short(folder / "variables/variables.data-00000-of-00001"),
    "warm-up": lambda folder: write_warm_up(folder, ROW | {"age": [1.0, 2.0], "tags": [""] * 3}),
}


def live_version(live):
    live.refresh()
    with live.use(None) as servable:
        return servable.version


def test_no_request_fails_over_20_swaps_a_corrupt_version_and_a_rollback(
    start_server, toy, tmp_path
):
    by_parity = [save_toy(tmp_path / "even", weight=2.0), toy / "3"]
    corrupt = shutil.copytree(toy / "3", tmp_path / "corrupt")
    DAMAGE["weights"](corrupt)
    base = publish(by_parity[1], tmp_path / "toy", 1).parent
    answered_by = []
    done = threading.Event()

    def call_steadily(client):
        while not done.wait(0.005):
            ranking = client.rank(**REQUEST, timeout=60)
            assert ranking.items[0].score == (3 if ranking.version % 2 else 6)
            answered_by.append(ranking.version)

    def wait_for(version):
        wait_until(lambda: answered_by[-1:] == [version] or any(c.done() for c in callers))

    with (
        start_server(base) as server,
        Client(server.address, "toy", retries=0) as client,
        ThreadPoolExecutor() as pool,
    ):
        callers = [pool.submit(call_steadily, client) for _ in range(3)]
        try:
            wait_for(1)
            for version in range(2, 22):
                publish(by_parity[version % 2], base, version)
                wait_for(version)
            publish(corrupt, base, 22)
            wait_until(
                lambda: any(entry.version == 22 and entry.error for entry in client.status())
            )
            assert client.rank(**REQUEST).version == 21
            for version in (22, 21):
                (base / str(version)).rename(tmp_path / f"withdrawn{version}")
            wait_for(20)
        finally:
            done.set()
        for caller in callers:
            caller.result()
        assert set(answered_by) == set(range(1, 22))
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(30) == 0 or start_server is not rankloom_serve


@pytest.mark.parametrize("part", DAMAGE)
def test_a_damaged_version_is_tried_once_and_again_when_its_files_change(
    part, toy, tmp_path, capsys
):
    publish(toy / "3", tmp_path, 9)
    DAMAGE[part](publish(toy / "3", tmp_path, 10))
    live = LiveModel(tmp_path)
    assert (live_version(live), live_version(live)) == (9, 9)
    assert capsys.readouterr().out.count("Version 10 is not served") == 1
    shutil.copytree(toy / "3", tmp_path / "10", dirs_exist_ok=True)
    assert live_version(live) == 10


def test_a_call_in_flight_keeps_its_version_loaded(toy, tmp_path):
    publish(toy / "3", tmp_path, 1)
    live = LiveModel(tmp_path)
    live.refresh()
    publish(toy / "3", tmp_path, 2)
    with ThreadPoolExecutor() as pool, live.use(1) as old:
        swap = pool.submit(live.refresh)
        wait_until(lambda: live.statuses()[-1].state == live.statuses()[-1].UNLOADING)
        assert old.model.run("serving_default", ROW)["click"] == [4]
        assert not swap.done()
    assert [status.state for status in live.statuses()] == [30, 50]  # AVAILABLE, END


def test_a_version_folder_is_served_alone_under_its_parents_name(toy, tmp_path):
    folder = publish(toy / "3", tmp_path / "feed", 1)
    publish(toy / "3", tmp_path / "feed", 2)
    live = LiveModel(folder)
    assert (live.name, live_version(live)) == ("feed", 1)


def test_a_folder_without_a_model_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="holds no SavedModel"):
        LiveModel(tmp_path).refresh()
