"""Simulates a feed, runs the TFX pipeline, serves the model and ranks items over gRPC."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rankloom.cli.main import silence_libraries, tune_tensorflow

RANKLOOM = [sys.executable, "-m", "rankloom"]
CONFIG = Path(__file__).with_name("demo.yaml")


def show_ranking(address: str) -> None:
    from rankloom.serving import Client

    with Client(address, "demo") as client:
        ranking = client.rank(
            user={"user_id": "u7"},
            context={"network": "wifi"},
            items=[{"item_id": f"i{number}"} for number in range(200)],
            top=10,
        )
    print(f"\nThe best 10 of 200 items for user u7, from version {ranking.version}, over gRPC:")
    for place, item in enumerate(ranking.items, 1):
        tasks = "  ".join(f"{task} {value:.3f}" for task, value in item.predictions.items())
        print(f"{place:>3}. {item.id:<5} score {item.score:.3f}  {tasks}")


def main() -> None:
    tune_tensorflow()
    silence_libraries()
    with tempfile.TemporaryDirectory(prefix="rankloom-demo-") as folder:
        logs, work = Path(folder, "logs"), Path(folder, "work")
        for arguments in (
            ["simulate", logs, "--users", "500"],
            ["run", CONFIG, "--data", logs, "--workdir", work],
        ):
            subprocess.run([*RANKLOOM, *arguments], stderr=sys.stderr, check=True)
        serve = [*RANKLOOM, "serve", work / "serving/demo", "--port", "0", "--rest-port", "0"]
        with subprocess.Popen(
            serve, stdout=subprocess.PIPE, stderr=sys.stderr, text=True
        ) as server:
            try:
                lines = (re.match(r"Ready: gRPC on ([^,]+)", line) for line in server.stdout)
                show_ranking(next(filter(None, lines))[1])
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
