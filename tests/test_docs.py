"""The documentation's commands, snippets, configs and links."""

import re
import runpy
import shlex
import subprocess
import sys

import click
import pytest
from ruamel.yaml import YAML

from rankloom.cli.main import rankloom
from rankloom.config.loading import parse_config
from tests import forks, logs
from tests.serving.servers import rankloom_serve

PAGES = sorted(
    [*logs.ROOT.glob("*.md"), *logs.ROOT.glob("docs/*.md"), logs.ROOT / "deploy/README.md"]
)
each_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: str(page.relative_to(logs.ROOT))
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    found = [
        shlex.split(line.removesuffix("&"), comments=True)
        for line in lines
        if line.startswith("rankloom ")
    ]
    return [words[1:] for words in found]


def test_the_readme_and_the_python_pages_run_as_written(tmp_path):
    *steps, serve, query = commands(logs.ROOT / "README.md")
    for arguments in steps:
        # A new interpreter shows that no library prints anything as it loads.
        done = (logs if arguments[0] == "run" else forks).command(*arguments, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, ""), arguments
    with rankloom_serve(tmp_path / serve[1]) as server:
        answer = forks.command(*query, "--address", server.address)
        assert (answer.returncode, "i1" in answer.stdout) == (0, True), answer.stderr
        client = "".join(blocks(logs.ROOT / "docs/serving.md", "python"))
        client = client.replace("127.0.0.1:8500", server.address).replace('"feed"', '"ranker"')
        pages = ("docs/python.md", "docs/models.md")
        script = client + "".join(
            code for page in pages for code in blocks(logs.ROOT / page, "python")
        )
        printed = subprocess.run(
            [sys.executable, "-c", script],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            check=False,
        )
    assert printed.returncode == 0, printed.stderr
    assert re.search(r"^new 0\.\d+ .*^pushed 0\.\d+", printed.stdout, re.MULTILINE | re.DOTALL), (
        printed.stderr
    )


@each_page
def test_commands_use_real_options(page):
    for arguments in commands(page):
        command = rankloom
        while isinstance(command, click.Group):
            command, arguments = command.get_command(None, arguments[0]), arguments[1:]
        _, extra, _ = command.make_parser(click.Context(command)).parse_args(arguments)
        assert not extra


@each_page
def test_configs_are_valid(page):
    """A fragment is tried as part of the first whole config."""
    whole = YAML(typ="safe").load(blocks(logs.ROOT / "docs/logs.md", "yaml")[0])
    for block in blocks(page, "yaml"):
        fragment = YAML(typ="safe").load(block)
        parse_config(whole | ({"score": None} if "tasks" in fragment else {}) | fragment)


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_config_reference_is_current():
    for path, text in runpy.run_path(str(logs.ROOT / "scripts/config_reference.py"))[
        "pages"
    ]().items():
        assert path.read_text() == text, "Run `make docs`."
