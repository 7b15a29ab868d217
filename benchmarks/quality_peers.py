"""Test AUC on KuaiRand of Rankloom, torch-rechub's PLE and LightGBM, given the same features."""

import json
import subprocess
import tempfile
from pathlib import Path

import click
import numpy as np
from ruamel.yaml import YAML

from benchmarks.kuairand_rows import arrays_of
from benchmarks.peers.environment import peer_python
from benchmarks.quality import EXAMPLES, rankloom_aucs, show

PEERS = {"torch-rechub": "rechub_quality", "LightGBM": "lightgbm_quality"}


def peer_aucs(module: str, arrays: dict[str, np.ndarray], seeds: int) -> list[dict]:
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **arrays)
        command = [peer_python(), "-m", f"benchmarks.peers.{module}", file.name, str(seeds)]
        return json.loads(subprocess.check_output(command))


@click.command(help=__doc__)
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="The folder that holds kuairand/.",
)
@click.option("--seeds", type=click.IntRange(2), default=3)
@click.option("--config", type=click.Path(path_type=Path), default=EXAMPLES / "kuairand.yaml")
def main(data: Path, seeds: int, config: Path) -> None:
    folder = data / "kuairand"
    arrays = arrays_of(YAML(typ="safe").load(config), folder)
    splits = zip(*np.unique(arrays["split"], return_counts=True), strict=True)
    print(", ".join(f"{rows:,} {split} rows" for split, rows in splits))
    show("Rankloom", [rankloom_aucs(config, folder, [], seed) for seed in range(seeds)])
    for name, module in PEERS.items():
        show(name, peer_aucs(module, arrays, seeds))


if __name__ == "__main__":
    main()
