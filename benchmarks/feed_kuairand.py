"""A smoke test of HRL-Rec on real data: click AUC on KuaiRand, beside PLE's.

KuaiRand logs no lists. Here one user's rows of one day and tab, in time order, are made into one.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import pandas as pd

from rankloom.artifacts.verdict import Verdict
from rankloom.cli.main import tune_tensorflow
from rankloom.console import say, show_table

CONFIG = """
name: kuairand_lists
data:
  logs: lists.parquet
  time: strptime(date::VARCHAR, '%Y%m%d')
  user: user_id
  item: video_id
  split: {validation_days: 1, test_days: 2}
features:
  user: {user_id: id}
  context: {tab: id}
  item: {video_id: id, author_id: id, duration_ms: number}
history: {rates: [user_id, video_id], recent_items: 50}
lists:
  {id: list, position: position, channel: upload_type, tags: tag, click: is_click, dwell: dwell}
model: {list_length: 5}
training: {epochs: 2}
"""


def write_lists(data: Path, path: Path) -> None:
    log = pd.concat(map(pd.read_csv, sorted(data.glob("log_standard_*_pure.csv*"))))
    videos = pd.read_csv(next(data.glob("video_features_basic_pure.csv*")), dtype={"tag": str})
    log = log.merge(videos, "left", "video_id").sort_values("time_ms", kind="stable")
    lists = log.groupby(["user_id", "date", "tab"])
    log = log.assign(list=lists.ngroup(), position=lists.cumcount(), dwell=log.play_time_ms / 1000)
    log.to_parquet(path)
    sizes = lists.size()
    say(f"{len(sizes):,} lists; {(sizes == 1).mean():.0%} of one row; mean {sizes.mean():.1f}")


@click.command(help=__doc__)
@click.option("--data", type=click.Path(exists=True, path_type=Path), required=True)
def main(data: Path) -> None:
    tune_tensorflow()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_lists(data, folder / "lists.parquet")
        (folder / "config.yaml").write_text(CONFIG)
        for model in ("ple", "hrl_rec"):
            options = ["--workdir", folder / model, "--set", f"model.type={model}"]
            subprocess.run(
                [sys.executable, "-m", "rankloom", "train", folder / "config.yaml", *options]
            )
            verdict = Verdict.load(next((folder / model).glob("pipelines/*/steps/evaluate/*")))
            rows.append([model, verdict.metrics["click"].auc, verdict.lists.auc])
    show_table(["model", "AUC of rank, all rows", "AUC in the first 5 slots"], rows)


if __name__ == "__main__":
    main()
