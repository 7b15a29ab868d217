import json
import socket

import pytest
from click.testing import CliRunner

from rankloom.cli.commands.query import query
from rankloom.cli.commands.serve import serve
from rankloom.errors import InputError

ITEMS = [{"item id": "a", "tags": []}, {"item id": "[b]", "tags": [], "title": "B"}]
REQUEST = json.dumps({"user": {"user_id": 7, "age": 10}, "items": ITEMS})


@pytest.fixture
def ask(toy_address):
    def invoke(*arguments, model="toy", **options):
        arguments = [model, *arguments, "--address", toy_address]
        return CliRunner().invoke(query, arguments, catch_exceptions=False, **options).stdout

    return invoke


def test_query_reads_an_argument_a_file_or_standard_input(ask, tmp_path):
    (tmp_path / "request.json").write_text(REQUEST, encoding="utf-8-sig")
    table = ask(REQUEST)
    assert [line.split() for line in table.splitlines()[2:]] == [
        ["[b]", "1", "13.0100", "13.0000", "1.0000"],
        ["a", "0", "11.0100", "11.0000", "1.0000"],
        ["Model", "version", "3"],
        ["The", "model", "does", "not", "read:", "title"],
    ]
    assert ask(str(tmp_path / "request.json")) == ask(input=REQUEST) == table


def test_query_prints_json(ask):
    rows = json.dumps([{"user_id": "", "age": 1, "item id": 5, "tags": ""}])
    row = {"index": 0, "id": 5, "score": 2, "predictions": {"click": 2, "like": 0}}
    assert json.loads(ask(rows, "--json")) == {"version": 3, "ignored": [], "rows": [row]}


@pytest.mark.parametrize(
    ("call", "first_row"),
    [
        ("recommend", "[b] 1 1.0000"),
        ("describe", "user_id id request yes -"),
        ("status", "3 AVAILABLE"),
    ],
)
def test_the_other_calls(ask, call, first_row):
    assert ask(REQUEST, "--call", call).splitlines()[2].split() == first_row.split()


@pytest.mark.parametrize(
    ("request_text", "message"),
    [
        ('{"items": [', "not valid JSON"),
        ("absent.json", "Cannot read absent.json"),
        ('{"itemz": []}', "Did you mean 'items'"),
        ('{"items": [], "epsilon": 0.1}', "--call recommend"),
        ('{"user": {}}', "needs 'items'"),
        ("[1]", "rows must be a list of dicts"),
    ],
)
def test_a_bad_request(ask, request_text, message):
    with pytest.raises(InputError, match=message):
        ask(request_text)


def test_an_unknown_model(ask):
    with pytest.raises(InputError, match="This server has 'toy'"):
        ask(REQUEST, model="other")


def test_an_unreachable_server_is_one_line():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        result = CliRunner().invoke(query, ["toy", REQUEST, "--address", address])
    (line,) = result.output.splitlines()
    assert result.exit_code == 1
    assert line.startswith(f"Error: No answer from {address}")


@pytest.mark.parametrize(("busy", "other"), [("--port", "--rest-port"), ("--rest-port", "--port")])
def test_a_busy_port(toy, busy, other):
    # gRPC servers, TF Serving's too, offer to share their port.
    with socket.create_server(("127.0.0.1", 0), reuse_port=True) as holder:
        port = holder.getsockname()[1]
        with pytest.raises(InputError, match=f"port {port}: Address already in use.* {busy};"):
            CliRunner().invoke(serve, [str(toy), busy, port, other, 0], catch_exceptions=False)
