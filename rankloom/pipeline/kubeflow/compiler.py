"""Compiles the TFX pipeline to a Kubeflow pipeline spec."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from tfx.orchestration import data_types, pipeline
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as runner

from rankloom.artifacts.run import Run
from rankloom.pipeline.steps import STEPS, WHOLE_REFRESH, Step
from rankloom.pipeline.tfx_components import build_components


@dataclass(frozen=True)
class Deployment:
    image: str
    volume: str | None = None
    """A PersistentVolumeClaim, mounted at the work folder."""
    secrets: list[tuple[str, str]] = field(default_factory=list)
    """A secret and one of its keys, which becomes an environment variable."""
    cpu: dict[str, str] = field(default_factory=dict)
    """By step, as are the settings below."""
    memory: dict[str, str] = field(default_factory=dict)
    gpus: dict[str, int] = field(default_factory=dict)
    retries: dict[str, int] = field(default_factory=dict)


def pipeline_name(run: Run) -> str:
    name = re.sub(r"[^a-z0-9]+", "-", run.config.name.lower()).strip("-")
    return f"{name}-refresh" if run.is_refresh else name


def compile_pipeline(run: Run, deployment: Deployment, date: str, output: Path) -> None:
    """`date` is the default of the pipeline's one parameter."""
    day = data_types.RuntimeParameter("date", ptype=str, default=date)

    def parameters_of(step: Step) -> dict[str, Any]:
        return {"run": step.narrow(run).model_dump_json(), "date": day}

    settings = runner.KubeflowV2DagRunnerConfig(
        default_image=deployment.image,
        default_commands=["python", "-m", "rankloom.cli.container"],
        use_pipeline_spec_2_1=True,
    )
    # Kubeflow's cache cannot see new logs, so it stays off. The cluster supplies the root.
    components = build_components(parameters_of, [WHOLE_REFRESH] if run.is_refresh else STEPS)
    definition = pipeline.Pipeline(
        pipeline_name(run), "unused", components=components, enable_cache=False
    )
    spec = runner.KubeflowV2DagRunner(settings).run(definition, write_out=False)["pipelineSpec"]
    spec["root"]["inputDefinitions"]["parameters"]["date"] |= {
        "defaultValue": date,
        "isOptional": True,
    }
    executors = spec["deploymentSpec"]["executors"]
    for step, task in spec["root"]["dag"]["tasks"].items():
        if retries := deployment.retries.get(step):
            task["retryPolicy"] = {"maxRetryCount": retries, "backoffDuration": "60s"}
        label = spec["components"][task["componentRef"]["name"]]["executorLabel"]
        if resources := _resources(deployment, step):
            executors[label]["container"]["resources"] = resources
    documents = [spec]
    if deployment.volume or deployment.secrets:
        deployed = {"executors": {label: _pod_settings(run, deployment) for label in executors}}
        documents.append({"platforms": {"kubernetes": {"deploymentSpec": deployed}}})
    YAML(typ="safe", pure=True).dump_all(documents, output)


def _resources(deployment: Deployment, step: str) -> dict[str, Any]:
    resources: dict[str, Any] = {}
    if cpu := deployment.cpu.get(step):
        resources["resourceCpuRequest"] = cpu
    if memory := deployment.memory.get(step):
        resources |= {"resourceMemoryRequest": memory, "resourceMemoryLimit": memory}
    if gpus := deployment.gpus.get(step):
        resources["accelerator"] = {"resourceType": "nvidia.com/gpu", "resourceCount": str(gpus)}
    return resources


def _pod_settings(run: Run, deployment: Deployment) -> dict[str, Any]:
    pod: dict[str, Any] = {}
    if deployment.volume:
        pod["pvcMount"] = [{"constant": deployment.volume, "mountPath": str(run.workdir)}]
    if deployment.secrets:
        pod["secretAsEnv"] = [
            {"secretName": secret, "keyToEnv": [{"secretKey": key, "envVar": key}]}
            for secret, key in deployment.secrets
        ]
    return pod
