"""Digests that tell whether a run would repeat earlier work."""

from pydantic import BaseModel

from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.run import Run
from rankloom.config.root import Config, digest

AFTER_TRAINING = ("score", "gate", "evaluation", "release", "beam")


class Keys(BaseModel, frozen=True):
    training: str
    """Equal for runs that would train the same weights."""
    model: str
    """Equal for runs that would serve the same answers."""
    run: str
    architecture: str = ""
    """Of a custom architecture's source."""

    @classmethod
    def of(cls, run: Run, data: IngestSummary) -> "Keys":
        own = {
            "run": run_key(run, data.data_digest),
            "architecture": run.config.model.custom_digest(),
        }
        return cls(training="", model="", **own).renewed(run.config, data)

    def renewed(self, config: Config, data: IngestSummary) -> "Keys":
        """Stored keys as this release would make them: a new setting changes every digest."""
        settings = config.without(*AFTER_TRAINING), config.release.final_pass, self.architecture
        training = digest(*settings, data.rows_digest)
        model = digest(training, config.score_formula)
        return self.model_copy(update={"training": training, "model": model})


def run_key(run: Run, data_digest: str) -> str:
    """Known before any file is parsed."""
    return digest(run.config, run.config.model.custom_digest(), run.date, data_digest)


def screening_key(run: Run, data_digest: str) -> str:
    """Equal for runs that would find the same of every day."""
    return digest(run.for_data().config, run.date, data_digest)


def recipe(config: Config) -> str:
    """Equal for configs whose weights mean the same, whatever days they were trained on."""
    moving = {"logs", "window_days", "exclude_days", "request"}
    data = config.data.model_dump(exclude=moving)
    for table in data["tables"].values():
        del table["path"]
    return digest(config.without(*AFTER_TRAINING).model_dump(exclude={"data"}), data)
