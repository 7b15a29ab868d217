"""Digests that tell whether a run would repeat earlier work."""

from pydantic import BaseModel

from rankloom.components.ingest.summary import IngestSummary
from rankloom.components.run import Run
from rankloom.config.root import Config, digest

AFTER_TRAINING = ("score", "gate", "evaluation", "release", "beam")


class Keys(BaseModel, frozen=True):
    training: str
    """Equal for runs that would train the same weights."""
    model: str
    """Equal for runs that would serve the same answers."""
    run: str

    @classmethod
    def of(cls, run: Run, data: IngestSummary) -> "Keys":
        return cls(**_model_keys(run.config, data), run=run_key(run, data.data_digest))

    def renewed(self, config: Config, data: IngestSummary) -> "Keys":
        """Stored keys as this release would make them: a new setting changes every digest."""
        return self.model_copy(update=_model_keys(config, data))


def _model_keys(config: Config, data: IngestSummary) -> dict[str, str]:
    training = digest(config.without(*AFTER_TRAINING), config.release.final_pass, data.rows_digest)
    return {"training": training, "model": digest(training, config.score_formula)}


def run_key(run: Run, data_digest: str) -> str:
    """Known before any file is parsed."""
    return digest(run.config, run.date, data_digest)


def recipe(config: Config) -> str:
    """Equal for configs whose weights mean the same, whatever days they were trained on."""
    moving = {"logs", "window_days", "exclude_days"}
    data = config.data.model_dump(exclude=moving)
    for table in data["tables"].values():
        del table["path"]
    return digest(config.without(*AFTER_TRAINING).model_dump(exclude={"data"}), data)
