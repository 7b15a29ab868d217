import json
import re
import shutil
import subprocess
from importlib.metadata import metadata
from pathlib import Path

import click
import kubernetes_validate
import pytest
from ruamel.yaml import YAML

from rankloom.cli.main import rankloom

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
MANIFESTS = [
    manifest
    for path in sorted(DEPLOY.glob("kubernetes/*.yaml"))
    for manifest in YAML(typ="safe").load_all(path)
]
BY_KIND = {manifest["kind"]: manifest for manifest in MANIFESTS}
PODS = {
    "Deployment": BY_KIND["Deployment"]["spec"]["template"],
    "CronJob": BY_KIND["CronJob"]["spec"]["jobTemplate"]["spec"]["template"],
    "TFJob": BY_KIND["TFJob"]["spec"]["tfReplicaSpecs"]["Worker"]["template"],
}
COMPOSE = YAML(typ="safe").load(DEPLOY / "compose.yaml")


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
        PODS["CronJob"]["spec"]["containers"][0]["args"],
        PODS["TFJob"]["spec"]["containers"][0]["args"],
        COMPOSE["services"]["train"]["command"],
        COMPOSE["services"]["simulate"]["entrypoint"][-1].partition("rankloom ")[2].split(),
    ],
    ids=" ".join,
)
def test_the_command_line_takes_each_jobs_arguments(arguments):
    command = rankloom.get_command(click.Context(rankloom), arguments[0])
    _, left_over, _ = command.make_parser(click.Context(command)).parse_args(arguments[1:])
    assert not left_over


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
