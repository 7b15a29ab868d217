import math
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankloom.artifacts.check import Check
from rankloom.artifacts.findings import Findings
from rankloom.artifacts.ingest_summary import IngestSummary
from rankloom.artifacts.lists_report import ListsReport, Mix
from rankloom.artifacts.outcome import Outcome
from rankloom.artifacts.space_summary import SpaceSummary
from rankloom.artifacts.train_summary import TrainSummary
from rankloom.artifacts.verdict import Verdict
from rankloom.config.loading import parse_config
from rankloom.metrics.estimates import Measure
from rankloom.metrics.off_policy import PolicyValue
from rankloom.metrics.ranking import RankingMetrics
from rankloom.metrics.tasks import TaskMetrics
from rankloom.pipeline.report.charts import Chart, Series, round_ticks
from rankloom.pipeline.report.page import templates
from rankloom.pipeline.report.run import write_run_report
from rankloom.pipeline.report.task_graph import lay_out
from tests import logs

MARKUP = '"></title></svg><script>1</script><img src=x>{{ 7 * 7 }}'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= dict(attrs).keys()

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture
def page(tmp_path):
    """Of a run that was held back, with markup wherever the logs or the config can put text."""
    config = parse_config(logs.SETTINGS | {"tasks": {"click": {"label": MARKUP}}})
    ranking = RankingMetrics(requests=9, k=5, auc=Measure(value=0.625, low=0.6, high=0.65))
    curve = [(0.1, math.nan)]
    metrics = {"click": TaskMetrics(rows=1234, auc=0.75, calibration_curve=curve, ranking=ranking)}
    lists = ListsReport(
        auc=0.8,
        pointwise_auc=0.7,
        rela_impr=0.5,
        estimates=[
            PolicyValue("snips", "per_slot", 99, 0.3, 0.2, 0.4),
            PolicyValue("snips", "whole_list", 2),
        ],
        logged_clicks={"per_slot": 0.25, "whole_list": 2.5},
        mixes={
            "new": Mix(items_per_list=9, channel_shares={MARKUP: 0.125}),
            "live": Mix(items_per_list=9, channel_shares={"items": 1.0}),
        },
    )
    validation = {"loss": 0.5, "tasks": {"click": {"loss": None, "auc": None}}}
    fit = {
        "epochs": [{"train_loss": 0.6, "validation": validation, "seconds": 1.0}],
        "best_epoch": 0,
        "seconds": 1.0,
    }
    records = [
        Verdict(
            passed=False,
            live_version=4,
            judged_share=0.05,
            metrics=metrics,
            slices={MARKUP: {MARKUP: metrics, "": {"click": TaskMetrics(rows=0)}}},
            unknown={MARKUP: 0.25},
            lists=lists.model_dump(),
            checks=[Check.of("slices", MARKUP, True, MARKUP), Check.of("load", "x", False, "")],
        ),
        TrainSummary(
            tasks=[],
            fit=fit | {"parameters": 10, "rows_per_second": 5.5},
            expert_utilisation={MARKUP: {MARKUP: {"mean": 1.0, "std": 0.0}}},
            rows=1,
            start="from scratch",
            days={},
        ),
        IngestSummary(
            files=1, rows_read=0, rows={}, days={}, left_out={}, unmatched={}, notes=[MARKUP]
        ),
        SpaceSummary(tasks=["click"], tallies=[], chains=[]),
        Findings(drift={MARKUP: 0.5}, anomalies={MARKUP: MARKUP}),
    ]
    for record in records:
        record.save(tmp_path)
    folders = dict.fromkeys(["ingest", "sample_space", "validate", "train", "evaluate"], tmp_path)
    outcome = Outcome(status="held back", message=MARKUP, version=4)
    write_run_report(config, folders, outcome, records[0], tmp_path / "report.html")
    return Page(tmp_path / "report.html")


def test_text_stays_text_and_nothing_is_fetched(page):
    assert MARKUP in page.texts
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href"}


def test_the_findings_are_on_the_page(page):
    expected = {"toy: held back", "Verdict: failed", "1 of 2 checks passed", "1,234", "0.7500"}
    expected |= {"missing", "12.5%", "0.2000 to 0.4000", "too little overlap"}
    expected |= {"On a sample of 5% of the test rows.", "NDCG@5", "0.6250 ± 0.0250"}
    assert expected <= set(page.texts)


def test_a_chart_puts_points_where_its_axes_say():
    series = [Series(MARKUP, [(1, 10), (2, math.inf), (3, 30)]), Series("b", [])]
    chart = Chart(MARKUP, MARKUP, MARKUP, series, x_step=1)
    svg = ElementTree.fromstring(
        templates.get_template("pipeline/report/figures.jinja").module.svg(chart)
    )
    labels = {text.text: text.attrib for text in svg.iterfind(".//{*}text")}
    points = [p.split(",") for p in svg.find(".//{*}polyline").get("points").split()]
    assert [x for x, _ in points] == [labels["1"]["x"], labels["3"]["x"]]
    heights = [float(labels[tick]["y"]) for tick in ("10", "30")]
    assert [float(y) for _, y in points] == pytest.approx(heights, abs=5)
    assert heights[0] > heights[1]
    assert MARKUP in labels


@settings(derandomize=True, deadline=None)
@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), max_size=4))
def test_ticks_are_few_and_cover_the_values(values):
    ticks = round_ticks(values)
    slack = (ticks[-1] - ticks[0]) * 1e-6
    assert 2 <= len({f"{tick:g}" for tick in ticks}) == len(ticks) <= 8
    assert all(ticks[0] - slack <= value <= ticks[-1] + slack for value in values)


def test_a_task_stands_to_the_right_of_its_parents():
    nodes = lay_out({"share": ["click", "like"], "like": ["click"], "click": [], "dwell": []})
    assert nodes["click"].right < nodes["like"].left < nodes["like"].right < nodes["share"].left
    assert nodes["click"].y != nodes["dwell"].y
