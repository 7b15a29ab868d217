"""`rankloom serve`."""

from pathlib import Path

import click

_PORT = click.IntRange(0, 65535)


@click.command()
@click.argument("model_dir", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--port", type=_PORT, default=8500, show_default=True, help="gRPC. 0 picks one.")
@click.option("--rest-port", type=_PORT, default=8501, show_default=True, help="REST. 0 picks one.")
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. The server has no TLS and no authentication.",
)
@click.option(
    "--poll-seconds",
    type=click.FloatRange(0.01),
    default=1.0,
    show_default=True,
    help="How often to look for a new version.",
)
def serve(model_dir: Path, port: int, rest_port: int, host: str, poll_seconds: float) -> None:
    """Serve a model over TF Serving's protocol.

    MODEL_DIR is WORKDIR/serving/NAME, whose newest version is served, or one version in it.
    """
    import asyncio

    from rankloom.serving.server import listening as server

    asyncio.run(server.serve(model_dir, host, port, rest_port, poll_seconds))
