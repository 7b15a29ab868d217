"""`rankloom query`."""

from pathlib import Path

import click

_PEM_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("model")
@click.argument("request", required=False)
@click.option(
    "--call",
    type=click.Choice(["rank", "predict", "recommend", "describe", "status"]),
    help="Default: predict for a request with rows, and otherwise rank.",
)
@click.option("--address", default="127.0.0.1:8500", show_default=True, help="gRPC host and port.")
@click.option("--version", type=click.IntRange(0, 2**63 - 1), help="Default: the newest.")
@click.option("--timeout", type=click.FloatRange(0, 86400), default=10.0, help="In seconds.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@click.option("--tls", is_flag=True, help="Use TLS. The next three options imply it.")
@click.option("--tls-ca", type=_PEM_FILE, help="The authority that signed the server.")
@click.option("--tls-certificate", type=_PEM_FILE, help="The client's, for mutual TLS.")
@click.option("--tls-key", type=_PEM_FILE, help="The client's, for mutual TLS.")
def query(
    model: str,
    request: str | None,
    call: str | None,
    address: str,
    version: int | None,
    timeout: float,
    as_json: bool,
    tls: bool,
    tls_ca: Path | None,
    tls_certificate: Path | None,
    tls_key: Path | None,
) -> None:
    """Ask a model under `rankloom serve` or TF Serving.

    MODEL is the config's name. REQUEST is JSON, a file of it, or - for standard input:

    \b
      {"user": {"user_id": 7}, "context": {"tab": 1}, "items": [12, 40]}
      {"rows": [{"user_id": 7, "tab": 1, "video_id": 12}]}
    """
    from rankloom.cli.query import read_request, show_result

    call, arguments = read_request(request, call)

    from rankloom.errors import InputError
    from rankloom.serving import Client, ServingError, Tls

    security = Tls(tls_ca, tls_certificate, tls_key)
    uses_tls = tls or security != Tls()
    with Client(
        address, model, version=version, timeout=timeout, tls=security if uses_tls else None
    ) as client:
        try:
            result = getattr(client, call)(**arguments)
        except ServingError as error:
            reason = error.message.strip().partition("\n")[0]
            if error.code.name in ("INVALID_ARGUMENT", "NOT_FOUND", "FAILED_PRECONDITION"):
                raise InputError(f"{address} refused the request: {reason}") from None
            raise click.ClickException(f"No answer from {address}: {reason}") from None
    show_result(result, as_json)
