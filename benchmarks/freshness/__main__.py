"""How fresh a served model is, and what that costs."""

import click

from rankloom.cli.main import silence_libraries, tune_tensorflow


def main():
    tune_tensorflow()
    silence_libraries()
    # Only now, since these load TensorFlow, which reads its settings once.
    from benchmarks.freshness.cost import cost
    from benchmarks.freshness.kuairand import kuairand
    from benchmarks.freshness.news import news
    from benchmarks.freshness.soak import soak

    click.Group(commands=[news, soak, cost, kuairand], help=__doc__)()


if __name__ == "__main__":
    main()
