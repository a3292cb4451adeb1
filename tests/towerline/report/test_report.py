import base64
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

from configs.sections.training import Evaluate
from towerline.report import page
from towerline.report.page import paths, report_pending, write_report
from towerline.report.results import Results
from trainer.ops.intervals import Estimate
from trainer.records.evaluation import FIRST_STAGE, MODEL, Evaluation, Lead, Slice
from trainer.records.similarity import LabelCounts, Similarity
from trainer.records.training import Daily

HOSTILE = "<script>document.body.remove()</script><img src=x onerror=alert(1)>{{ 7*7 }}"
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += re.sub(r"\s+", " ", data)


@pytest.fixture(scope="module")
def hostile_html(finished_run):
    """Has every section, with markup wherever a user's text goes."""
    results = Results.gather(finished_run)
    example = results.evaluation.examples[0]
    example.history, example.recommended = [HOSTILE], [HOSTILE]
    example.target = example.seed_item = results.refusal = HOSTILE
    results.data.oov_rates, results.data.notes = {HOSTILE: 0.5}, [HOSTILE]
    results.data.rows_set_aside = {HOSTILE: 3}
    results.training.daily = [Daily(day=f"2024-02-0{n}", queries=9, recall=0.5) for n in (1, 2)]
    recalls = {MODEL: Estimate(value=0.5), "Own items": Estimate(value=0.625)}
    results.evaluation.by_repeat = {"Repeat": Slice(queries=7, recall=recalls, top_recall=recalls)}
    gain = Estimate(value=0.125, low=0.1, high=0.2)
    results.evaluation.second_stage = [
        Lead(baseline=FIRST_STAGE, k=k, difference=gain) for k in results.evaluation.k
    ]
    labels = LabelCounts(rows=9, relevant=9, irrelevant=0, seeds=9, set_aside={}, unknown_ids=[])
    metrics = {"Debiased": {"Mean rank": Estimate(value=1234.2)}}
    results.similar = Similarity(
        fingerprint="", preset="default", labels=labels, folds=5, metrics=metrics, weights={}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(page, "_similar_examples", lambda config: [(HOSTILE, [HOSTILE])])
        return page.render(finished_run, results)


def test_the_page_and_metrics_json_give_the_measured_figures(finished_run):
    html, metrics = (Path(path).read_text("utf-8") for path in paths(finished_run.output))
    text, metrics = Page(html).text, json.loads(metrics)
    evaluation = Evaluation.latest(finished_run.output)
    recall = evaluation.metrics[MODEL]["Recall@10"]
    assert f"{recall.value:.3f} {recall.low:.3f}–{recall.high:.3f}" in text
    assert re.search(r"from 2024-01-\d\d \d\d:\d\d UTC on", text)
    assert all(verdict in text for verdict in evaluation.verdicts())
    assert f"{metrics['serving']['search']['request_ms']:.2f} ms" in text
    assert metrics["evaluation"]["metrics"][MODEL]["Recall@10"] == recall.model_dump()
    data = metrics["data"]
    assert data["rows_read"] == 6000 == data["rows_used"] + sum(data["rows_set_aside"].values())


def test_users_text_stays_text_and_nothing_is_fetched(hostile_html):
    parsed = Page(hostile_html)
    assert parsed.text.count(HOSTILE) == 10
    assert not parsed.tags & {"script", "link", "iframe"}
    assert {link.partition(",")[0] for link in parsed.links} == {"data:image/svg+xml;base64"}


def test_daily_updates_and_similar_items_have_their_sections(hostile_html):
    parsed = Page(hostile_html)
    plots = [base64.b64decode(link.partition(",")[2]).decode() for link in parsed.links]
    assert len(plots) == 4
    assert "Feb" in plots[0]
    assert re.search("More like this.*Mean rank.*1,234", parsed.text)


def test_repeats_and_the_second_stages_gain_are_shown(hostile_html):
    text = " ".join(Page(hostile_html).text.split())
    assert re.search(r"Repeats and first times.*7 queries Model 0.500 Own items 0.625", text)
    assert re.search(rf"{FIRST_STAGE} \+0.125 \+0.100 to \+0.200", text)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_markup_in_titles_as_text(hostile_html, tmp_path):
    (tmp_path / "index.html").write_text(hostile_html, "utf-8")
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--dump-dom", *OFFLINE]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    command = ["chromium", *flags, f"--user-data-dir={tmp_path}", tmp_path / "index.html"]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    assert Page(dom).text.count(HOSTILE) == 10


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("{")])
def test_a_lost_report_is_written_again_the_same(copied_run, damage):
    html, metrics = map(Path, paths(copied_run.output))
    write_report(copied_run)  # The page is named after its folder.
    before = html.read_bytes(), metrics.read_bytes()
    assert report_pending(copied_run) is None
    damage(metrics)
    assert report_pending(copied_run)
    write_report(copied_run)
    assert (html.read_bytes(), metrics.read_bytes()) == before


def test_stale_figures_are_not_shown(copied_run):
    config = copied_run.model_copy(update={"evaluate": Evaluate(k=(3,))})
    assert report_pending(config) == "there are new results"
    text = Page(Path(write_report(config)).read_text("utf-8")).text
    assert "has not been evaluated" in text
    assert "Item-kNN" not in text
