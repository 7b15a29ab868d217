"""Deadlines, retries, large messages and TLS, over real sockets."""

import asyncio
import subprocess
import time

import grpc
import pytest

from rankloom.serving import AsyncClient, Client, ServingError, Tls
from tests.serving.servers import free_ports, in_process

ROW = {"user_id": "", "age": 1, "item id": "a", "tags": ""}
Code = grpc.StatusCode


def before_each_predict(action):
    def wrap(service):
        predict = service.predict
        service.predict = lambda request: action(request) or predict(request)
        return service

    return wrap


def code_of(call, *arguments, **options):
    with pytest.raises(ServingError) as caught:
        call(*arguments, **options)
    return caught.value.code


def test_only_an_unavailable_server_is_retried(toy):
    failures = []

    def fail(request):
        if failures:
            raise ServingError(failures.pop(), "Not now")

    with in_process(toy, wrap=before_each_predict(fail)) as (address, _):
        with Client(address, "toy", retries=2) as client:
            client.describe()
            failures += [Code.UNAVAILABLE] * 2
            # Large, since by default gRPC keeps only small requests for a retry.
            assert (
                client.predict([ROW | {"user_id": "u" * 2**20}]).rows[0].predictions["click"] == 2
            )
            failures += [Code.INTERNAL]
            assert code_of(client.predict, [ROW]) == Code.INTERNAL
        with Client(address, "toy", retries=0) as client:
            failures += [Code.UNAVAILABLE]
            assert code_of(client.predict, [ROW]) == Code.UNAVAILABLE


def test_one_deadline_covers_all_the_requests_of_a_call(toy):
    async def ask(address):
        async with AsyncClient(address, "toy", timeout=0.3) as client:
            await client.predict([ROW])

    # A first call makes two requests, each of which would be in time alone.
    with in_process(toy, wrap=before_each_predict(lambda _: time.sleep(0.2))) as (address, _):
        with Client(address, "toy") as client:
            assert code_of(client.predict, [ROW], timeout=0.3) == Code.DEADLINE_EXCEEDED
        assert code_of(asyncio.run, ask(address)) == Code.DEADLINE_EXCEEDED


def test_a_client_outlives_a_restart_of_the_server(toy):
    (port,) = free_ports(1)
    with Client(f"127.0.0.1:{port}", "toy") as client:
        for _ in range(2):
            with in_process(toy, port):
                assert client.predict([ROW]).version == 3


def test_a_named_version(toy_address):
    with Client(toy_address, "toy", version=2) as client:
        assert code_of(client.predict, [ROW]) == Code.NOT_FOUND


def test_a_reply_above_grpcs_default_limit(toy_address):
    count = 2**22 // 12 + 1  # Three float32 outputs a row.
    with Client(toy_address, "toy", timeout=120) as client:
        assert len(client.predict([ROW] * count).rows) == count


def test_mutual_tls(toy, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *subject, *files], check=True, capture_output=True)
    pem = certificate.read_bytes()
    credentials = grpc.ssl_server_credentials([(key.read_bytes(), pem)], pem, True)
    with in_process(toy, credentials=credentials) as (address, _):
        with Client(address, "toy", tls=Tls(certificate, certificate, key)) as client:
            assert client.predict([ROW]).version == 3
        for tls in (None, Tls(ca=certificate), Tls(certificate=certificate, key=key)):
            with Client(address, "toy", tls=tls, retries=0) as client:
                assert code_of(client.status) == Code.UNAVAILABLE
