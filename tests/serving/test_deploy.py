import json
import re
import shlex
import shutil
import subprocess
from importlib.metadata import metadata
from pathlib import Path

import click
import kubernetes_validate
import pytest
from ruamel.yaml import YAML

from rankloom.cli.main import rankloom
from tests import forks

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
MANIFESTS = [
    manifest
    for path in sorted(DEPLOY.glob("kubernetes/*.yaml"))
    for manifest in YAML(typ="safe").load_all(path)
]
BY_KIND = {manifest["kind"]: manifest for manifest in MANIFESTS}
CRON_JOBS = {m["metadata"]["name"]: m["spec"] for m in MANIFESTS if m["kind"] == "CronJob"}
PODS = {
    "Deployment": BY_KIND["Deployment"]["spec"]["template"],
    **{name: job["jobTemplate"]["spec"]["template"] for name, job in CRON_JOBS.items()},
    "TFJob": BY_KIND["TFJob"]["spec"]["tfReplicaSpecs"]["Worker"]["template"],
}
COMPOSE = YAML(typ="safe").load(DEPLOY / "compose.yaml")
CRONTAB = (DEPLOY / "crontab").read_text()
CRON_VARIABLES = dict(re.findall(r"^(\w+)=(.*)", CRONTAB, re.MULTILINE))
CRON_LINES = re.findall(r"^(?:[\d*/,-]+ ){5}(.*)", CRONTAB, re.MULTILINE)
KUBEFLOW_SCHEDULES = [
    shlex.split(line)[1:]
    for line in (DEPLOY / "README.md").read_text().replace("\\\n", " ").splitlines()
    if line.startswith("rankloom kubeflow schedule ")
]


def parsed(arguments):
    """The command's name and options, as the real command line reads them."""
    command = rankloom
    while isinstance(command, click.Group):
        command, arguments = command.get_command(None, arguments[0]), arguments[1:]
    return command.name, command.make_context(command.name, list(arguments)).params


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["kind"])
def test_manifests_fit_the_kubernetes_schemas(manifest):
    if manifest["kind"] == "TFJob":
        manifest = {"apiVersion": "v1", "kind": "PodTemplate", "template": PODS["TFJob"]}
    kubernetes_validate.validate(manifest, "1.31", strict=True)
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(manifest | {"metadata": {"nmae": ""}}, "1.31", strict=True)


@pytest.mark.parametrize("kind", PODS)
def test_each_mounted_volume_exists(kind):
    pod = PODS[kind]["spec"]
    mounted = {mount["name"] for mount in pod["containers"][0]["volumeMounts"]}
    assert mounted == {volume["name"] for volume in pod["volumes"]}
    claims = {m["metadata"]["name"] for m in MANIFESTS if m["kind"] == "PersistentVolumeClaim"}
    used = [volume.get("persistentVolumeClaim") for volume in pod["volumes"]]
    assert {claim["claimName"] for claim in used if claim} <= claims


def test_the_serving_pods_are_selected_and_have_their_config_files():
    pod = PODS["Deployment"]
    assert pod["metadata"]["labels"] == BY_KIND["Service"]["spec"]["selector"]
    for kind in ("Deployment", "PodDisruptionBudget"):
        assert pod["metadata"]["labels"] == BY_KIND[kind]["spec"]["selector"]["matchLabels"]
    flags = " ".join(pod["spec"]["containers"][0]["args"])
    assert set(re.findall(r"=/config/(\S+)", flags)) == set(BY_KIND["ConfigMap"]["data"])


def test_nothing_merges_requests_before_the_model_counts_their_candidates():
    assert "--enable_batching" not in json.dumps([MANIFESTS, COMPOSE])


@pytest.mark.parametrize(
    "arguments",
    [
        *(PODS[name]["spec"]["containers"][0]["args"] for name in CRON_JOBS),
        PODS["TFJob"]["spec"]["containers"][0]["args"],
        COMPOSE["services"]["train"]["command"],
        COMPOSE["services"]["simulate"]["entrypoint"][-1].partition("rankloom ")[2].split(),
    ],
    ids=" ".join,
)
def test_the_command_line_takes_each_jobs_arguments(arguments):
    assert parsed(arguments)[0] == arguments[0]
    with pytest.raises(click.UsageError):
        parsed([*arguments, "--no-such-option"])


def test_the_cron_jobs_train_and_refresh_one_model():
    nightly, refresh = (PODS[name]["spec"] for name in ("feed-nightly", "feed-refresh"))
    (trains,), (refreshes,) = nightly["containers"], refresh["containers"]
    assert parsed(refreshes["args"]) == ("refresh", parsed(trains["args"])[1])
    assert all(refreshes[key] == trains[key] for key in ("image", "volumeMounts"))
    assert refresh["volumes"] == nightly["volumes"]
    assert {job["concurrencyPolicy"] for job in CRON_JOBS.values()} == {"Forbid"}


def run_cron_line(line, folder, exit_code):
    """With a `rankloom` that only prints its arguments. Returns those, and what cron would mail."""
    stand_in, log = folder / "rankloom", folder / "log"
    stand_in.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@"\nexit {exit_code}\n')
    stand_in.chmod(0o755)
    log.write_text("")
    variables = CRON_VARIABLES | {"PATH": str(folder), "LOG": str(log)}
    mail = subprocess.check_output(["/bin/sh", "-c", line], env=variables, text=True)
    return log.read_text().splitlines(), mail


def test_the_crontab_trains_and_refreshes_one_model(tmp_path):
    entries = [line for line in CRONTAB.splitlines() if line and not line.startswith("#")]
    assert len(entries) == len(CRON_VARIABLES) + len(CRON_LINES)
    assert "%" not in CRONTAB  # Cron reads it as a line break.
    commands = dict(parsed(run_cron_line(line, tmp_path, 0)[0]) for line in CRON_LINES)
    assert commands.keys() == {"train", "refresh"}
    assert commands["train"] == commands["refresh"]
    assert commands["train"]["workdir"] == Path(CRON_VARIABLES["WORK"])


@pytest.mark.parametrize("line", CRON_LINES, ids=lambda line: line.split()[1])
def test_cron_mails_only_failures(line, tmp_path):
    assert run_cron_line(line, tmp_path, 0)[1] == ""
    assert "exited with 3" in run_cron_line(line, tmp_path, 3)[1]


def test_the_kubeflow_schedules_train_and_refresh_one_model():
    trains, refreshes = (parsed(arguments)[1] for arguments in KUBEFLOW_SCHEDULES)
    assert (trains["refresh"], refreshes["refresh"]) == (False, True)
    assert {key for key in trains if trains[key] != refreshes[key]} == {"refresh", "cron"}


def test_a_refresh_on_kubeflow_is_one_pod_with_the_work_folder(tmp_path):
    options = ["--refresh", "--workdir", "/work", "--volume", "claim", "--memory", "4Gi"]
    done = forks.command("kubeflow", "compile", ROOT / "examples/news.yaml", *options, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    spec, platform = YAML(typ="safe").load_all(tmp_path / "pipeline.yaml")
    assert spec["pipelineInfo"]["name"] == "news-refresh"
    assert list(spec["root"]["dag"]["tasks"]) == ["refresh"]
    (executor,) = spec["deploymentSpec"]["executors"].values()
    assert executor["container"]["resources"]["resourceMemoryLimit"] == "4Gi"
    (pod,) = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values()
    assert pod["pvcMount"] == [{"constant": "claim", "mountPath": "/work"}]


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="docker-compose is not on PATH")
def test_compose_accepts_the_file():
    command = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    resolved = json.loads(subprocess.check_output(command))
    build = resolved["services"]["train"]["build"]
    assert Path(build["context"], build["dockerfile"]).samefile(DEPLOY / "Dockerfile")


def test_the_dockerfile_names_paths_and_extras_that_exist():
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    copied = " ".join(re.findall(r"^COPY (?!--from)(.*) \S+$", dockerfile, re.MULTILINE)).split()
    allowed = re.findall(r"!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text())
    assert sorted(copied) == sorted(allowed)
    assert all((ROOT / path).exists() for path in copied)
    extras = re.search(r'"\.\[(.*)\]"', dockerfile)[1].split(",")
    assert set(extras) <= set(metadata("rankloom").get_all("Provides-Extra"))
