"""The compiled pipeline under an imitation of Kubeflow's launcher, and the real kfp client."""

import datetime
import graphlib
import http.server
import json
import shutil
import threading

import kfp
import pytest
from click.testing import CliRunner
from google.protobuf import json_format
from kfp.pipeline_spec import pipeline_spec_pb2
from ruamel.yaml import YAML

from rankloom.artifacts.store import Store
from rankloom.cli.commands.kubeflow import kubeflow
from rankloom.errors import InputError
from tests import forks, logs


def invoke(verb, folder, *flags):
    arguments = [verb, folder / "config.yaml", "--workdir", folder / "work", *flags]
    return CliRunner().invoke(kubeflow, list(map(str, arguments)), catch_exceptions=False).output


def run_pods(spec, folder, date):
    """Each pod sees the volume and its own inputs, from a bucket that keeps only files."""
    tasks, bucket, codes = spec["root"]["dag"]["tasks"], folder / "bucket", {}
    order = graphlib.TopologicalSorter({n: t.get("dependentTasks", []) for n, t in tasks.items()})
    for name in order.static_order():
        task, pod = tasks[name], folder / f"pod-{date}-{name}"
        label = spec["components"][task["componentRef"]["name"]]["executorLabel"]
        container = spec["deploymentSpec"]["executors"][label]["container"]

        def artifact(key):
            return {
                "artifacts": [{"uri": f"minio://{key}", "type": {"schemaTitle": "system.Artifact"}}]
            }

        inputs = {}
        for key, source in task["inputs"].get("artifacts", {}).items():
            stored = "{}/{producerTask}/{outputArtifactKey}".format(
                date, **source["taskOutputArtifact"]
            )
            shutil.copytree(bucket / stored, pod / "minio" / stored)
            inputs[key] = artifact(stored)
        parameters = {
            key: {"date": date}[value["componentInputParameter"]]
            if "componentInputParameter" in value
            else value["runtimeValue"]["constant"]
            for key, value in task["inputs"]["parameters"].items()
        }
        outputs = {key: artifact(f"{date}/{name}/{key}") for key in ("folder", "executor-logs")}
        invocation = {
            "inputs": {"parameterValues": parameters, "artifacts": inputs},
            "outputs": {"artifacts": outputs, "outputFile": str(pod / "output_metadata.json")},
        }
        json_format.ParseDict(invocation, pipeline_spec_pb2.ExecutorInput())
        arguments = [
            argument.replace("{{$}}", json.dumps(invocation)) for argument in container["args"]
        ]
        assert container["command"][:2] == ["python", "-m"]
        environment = {"RANKLOOM_LAUNCHER_ROOT": str(pod)}
        done = forks.Fork(*container["command"][2:], *arguments, env=environment).wait()
        codes[name] = done.returncode
        for path in filter(lambda path: path.is_file(), (pod / "minio" / date / name).rglob("*")):
            uploaded = bucket / path.relative_to(pod / "minio")
            uploaded.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, uploaded)
        shutil.rmtree(pod)
    return codes


def test_the_containers_warm_start_from_the_live_model_and_push(tmp_path):
    folder = logs.save_logs(tmp_path, days=6)
    flags = [
        "--volume",
        "claim",
        "--memory",
        "2Gi",
        "--memory",
        "train=8Gi",
        "--retries",
        "ingest=2",
    ]
    invoke(
        "compile",
        folder,
        "--output",
        folder / "pipeline.yaml",
        "--set",
        "history.rates=[item]",
        *flags,
    )
    loaded = kfp.components.load_component_from_file(str(folder / "pipeline.yaml"))
    assert loaded.component_spec.inputs["date"].optional
    spec, platform = YAML(typ="safe").load_all(folder / "pipeline.yaml")
    json_format.ParseDict(spec, pipeline_spec_pb2.PipelineSpec())
    tasks, executors = spec["root"]["dag"]["tasks"], spec["deploymentSpec"]["executors"]
    assert not any(task.get("cachingOptions", {}).get("enableCache") for task in tasks.values())
    assert tasks["ingest"]["retryPolicy"]["maxRetryCount"] == 2
    memory = {
        label: found["container"]["resources"]["resourceMemoryLimit"]
        for label, found in executors.items()
    }
    assert (memory["train_executor"], memory["push_executor"]) == ("8Gi", "2Gi")
    pods = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    assert pods["push_executor"]["pvcMount"] == [
        {"constant": "claim", "mountPath": str(folder / "work")}
    ]

    logs.train(folder, "history.rates=[item]", date=datetime.date(2026, 1, 5))
    assert set(run_pods(spec, folder, "2026-01-06").values()) == {0}
    live = Store(str(folder / "work/serving/toy")).live()
    assert (live.version, live.warm_started_from, str(live.data.last_day)) == (2, 1, "2026-01-06")
    assert ("regression", "passed") in {(check.name, check.status) for check in live.verdict.checks}

    invoke("compile", folder, "--refresh", "--memory", "refresh=1Gi", "--output", folder / "r.yaml")
    spec = YAML(typ="safe").load(folder / "r.yaml")
    logs.save_day(folder, 7)
    assert run_pods(spec, folder, "2026-01-07") == {"refresh": 0}
    live = Store(str(folder / "work/serving/toy")).live()
    assert (live.version, live.refreshed_from, str(live.data.last_day)) == (3, 2, "2026-01-07")


@pytest.fixture
def fake_api():
    posted = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self, body):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.reply({"multi_user": False} if "healthz" in self.path else {})

        def do_POST(self):
            kind = self.path.partition("?")[0].rpartition("/")[2]
            posted[kind] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            posted["authorization"] = self.headers["Authorization"]
            self.reply({"experiment_id": "e1", "run_id": "r1", "recurring_run_id": "s1"})

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield ["--host", f"http://127.0.0.1:{server.server_port}", "--token", "made-up"], posted
        server.shutdown()


def test_submit_and_schedule_reach_the_api(tmp_path, fake_api):
    folder, (host, posted) = logs.save_logs(tmp_path, days=0), fake_api
    with pytest.raises(InputError, match="would vanish"):
        invoke("submit", folder, *host)
    flags = [*host, "--volume", "claim", "--pipeline-root", "s3://artifacts"]
    assert "Started run r1" in invoke("submit", folder, "--date", "2026-01-05", *flags)
    run = posted["runs"]
    assert run["runtime_config"] == {
        "parameters": {"date": "2026-01-05"},
        "pipeline_root": "s3://artifacts",
    }
    assert (run["experiment_id"], posted["authorization"]) == ("e1", "Bearer made-up")
    assert len(run["pipeline_spec"]["pipeline_spec"]["root"]["dag"]["tasks"]) == 8

    assert "Scheduled s1" in invoke("schedule", folder, "--cron", "30 3 * * *", *flags)
    recurring = posted["recurringruns"]
    assert recurring["trigger"]["cron_schedule"]["cron"] == "0 30 3 * * *"
    assert recurring["runtime_config"]["parameters"] == {"date": "yesterday"}
    assert (int(recurring["max_concurrency"]), recurring["no_catchup"]) == (1, True)
