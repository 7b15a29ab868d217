"""`rankloom kubeflow compile`, `submit` and `schedule`."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rankloom import __version__
from rankloom.cli.commands.options import takes_run
from rankloom.cli.commands.runs import require_tfx
from rankloom.errors import InputError, suggestion

if TYPE_CHECKING:
    from rankloom.artifacts.run import Run

_AMOUNTS = {
    "cpu": r"\d+(\.\d+)?m?",
    "memory": r"\d+(\.\d+)?([kMGT]|[KMGT]i)?",
    "gpus": r"\d+",
    "retries": r"\d+",
}
_EPHEMERAL = (
    "the pushed model would vanish with its pod. Give --volume, or set release.folder to an s3:// "
    "or gs:// address."
)


def _options(*options: Callable) -> Callable:
    def decorate(command: Callable) -> Callable:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


_deployment_options = _options(
    click.option("--refresh", is_flag=True, help="Do `rankloom refresh`, and train nothing."),
    click.option(
        "--image",
        default=f"rankloom:{__version__}",
        show_default=True,
        help="Built from deploy/Dockerfile.",
    ),
    click.option(
        "--volume", metavar="CLAIM", help="A PersistentVolumeClaim to mount at --workdir."
    ),
    click.option(
        "--secret",
        "secrets",
        multiple=True,
        metavar="NAME:KEY",
        help="Sets KEY in the environment.",
    ),
    *(
        click.option(f"--{name}", multiple=True, metavar="[STEP=]N", help="For one step, or all.")
        for name in _AMOUNTS
    ),
)
_cluster_options = _options(
    click.option(
        "--host", required=True, envvar="KF_PIPELINES_ENDPOINT", help="The Pipelines API's address."
    ),
    click.option("--namespace"),
    click.option("--token", envvar="KF_PIPELINES_TOKEN", show_envvar=True, help="A bearer token."),
    click.option("--experiment", default="rankloom", show_default=True),
    click.option("--pipeline-root", help="Where artifacts go. Default: the cluster's own choice."),
    click.option("--service-account"),
)


@click.group()
def kubeflow() -> None:
    """Run the pipeline on Kubeflow. --data and --workdir are paths as the pods see them."""


@kubeflow.command("compile")
@takes_run
@_deployment_options
@click.option(
    "--output",
    default="pipeline.yaml",
    show_default=True,
    type=click.Path(path_type=Path, dir_okay=False),
)
def compile_spec(run: "Run", output: Path, **options: Any) -> None:
    """Write the pipeline spec. Its one parameter is `date`."""
    from rankloom.console import say

    _compile(run, str(run.date or ""), output, options)
    say(f"Wrote {output}")
    if not _is_kept(run, options):
        say(f"Unless the cluster mounts {run.workdir} itself, {_EPHEMERAL}", "yellow")


@kubeflow.command()
@takes_run
@_deployment_options
@_cluster_options
def submit(run: "Run", **options: Any) -> None:
    """Start one run."""
    _send(run, str(run.date or ""), None, options)


@kubeflow.command()
@takes_run
@_deployment_options
@_cluster_options
@click.option("--cron", required=True, help="When to run, such as '0 3 * * *'.")
@click.option("--newest", is_flag=True, help="End daily runs on the newest day, not on yesterday.")
def schedule(run: "Run", cron: str, newest: bool, **options: Any) -> None:
    """Create a recurring run."""
    if run.date:
        raise InputError("A schedule takes no --date: each run finds its own.")
    is_nightly = run.config.data.time and run.calendar.per_day == 1
    _send(run, "yesterday" if is_nightly and not newest else "", cron, options)


def _is_kept(run: "Run", options: dict[str, Any]) -> bool:
    return bool(options["volume"]) or "://" in run.serving_folder


def _send(run: "Run", date: str, cron: str | None, options: dict[str, Any]) -> None:
    if not _is_kept(run, options):
        raise InputError(f"As it stands, {_EPHEMERAL}")
    require_tfx()
    from rankloom.console import say
    from rankloom.pipeline.kubeflow.api import PipelinesApi, with_seconds

    cluster = PipelinesApi(**{name: options.pop(name) for name in PipelinesApi.__annotations__})
    cron = None if cron is None else with_seconds(cron)
    with tempfile.TemporaryDirectory() as folder:
        spec = Path(folder, "pipeline.yaml")
        _compile(run, date, spec, options)
        name = run.config.name + " refresh" * options["refresh"]
        if cron:
            say(f"Scheduled {cluster.schedule(name, spec, date, cron)}")
        else:
            say(f"Started run {cluster.submit(f'{name} {date}'.strip(), spec, date)}")


def _compile(run: "Run", date: str, output: Path, options: dict[str, Any]) -> None:
    require_tfx()
    amounts: dict[str, Any] = {name: _by_step(name, options[name]) for name in _AMOUNTS}
    secrets = [(name, key) for name, _, key in (s.partition(":") for s in options["secrets"])]
    if not all(name and key for name, key in secrets):
        raise InputError("--secret: expected NAME:KEY.")
    from rankloom.pipeline.kubeflow.compiler import Deployment, compile_pipeline

    deployment = Deployment(options["image"], options["volume"], secrets, **amounts)
    run = run.model_copy(update={"is_refresh": options["refresh"]})
    compile_pipeline(run, deployment, date, output)


def _by_step(name: str, given: tuple[str, ...]) -> dict[str, str | int]:
    from rankloom.pipeline.steps import STEP_BY_NAME, WHOLE_REFRESH

    amounts: dict[str, str | int] = {}
    steps = [*STEP_BY_NAME, WHOLE_REFRESH.name]
    for text in sorted(given, key=lambda text: "=" in text):
        step, _, amount = text.rpartition("=")
        if step and step not in steps:
            raise InputError(f"--{name} {text}: there is no such step.{suggestion(step, steps)}")
        if not re.fullmatch(_AMOUNTS[name], amount):
            raise InputError(f"--{name} {text}: {amount!r} is not an amount.")
        value = int(amount) if name in ("gpus", "retries") else amount
        amounts |= dict.fromkeys([step] if step else steps, value)
    return amounts
