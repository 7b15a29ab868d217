"""Starts and schedules runs through the Kubeflow Pipelines API."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import kfp
import kfp_server_api
import urllib3

from rankloom.errors import InputError, RunError


@dataclass(frozen=True)
class PipelinesApi:
    host: str
    namespace: str | None
    token: str | None
    experiment: str
    pipeline_root: str | None
    service_account: str | None

    def submit(self, name: str, spec: Path, date: str) -> str:
        with self._connected() as (client, settings):
            return str(client.run_pipeline(job_name=name, **settings, **_job(spec, date)).run_id)

    def schedule(self, name: str, spec: Path, date: str, cron: str) -> str:
        """One run at a time, and no catching up: the next run covers the days that were missed."""
        with self._connected() as (client, settings):
            created = client.create_recurring_run(
                job_name=name,
                cron_expression=cron,
                max_concurrency=1,
                no_catchup=True,
                **settings,
                **_job(spec, date),
            )
            return str(created.recurring_run_id)

    @contextlib.contextmanager
    def _connected(self) -> Iterator[tuple[kfp.Client, dict[str, object]]]:
        try:
            client = kfp.Client(host=self.host, existing_token=self.token)
            experiment = client.create_experiment(self.experiment, namespace=self.namespace)
            yield (
                client,
                {
                    "experiment_id": experiment.experiment_id,
                    "pipeline_root": self.pipeline_root,
                    "service_account": self.service_account,
                },
            )
        except kfp_server_api.ApiException as error:
            raise RunError(
                f"{self.host} answered {error.status}: {error.body or error.reason}"
            ) from None
        except (urllib3.exceptions.HTTPError, TimeoutError) as error:
            raise RunError(f"Could not reach {self.host}: {error}") from None


def _job(spec: Path, date: str) -> dict[str, object]:
    return {"pipeline_package_path": str(spec), "params": {"date": date}, "enable_caching": False}


def with_seconds(cron: str) -> str:
    """Kubeflow's cron has six fields, and would read a usual five-field one as seconds first."""
    fields = cron.split()
    if len(fields) not in (5, 6):
        raise InputError(f"--cron {cron!r}: expected five fields, such as '0 3 * * *'.")
    return " ".join(["0"] * (6 - len(fields)) + fields)
