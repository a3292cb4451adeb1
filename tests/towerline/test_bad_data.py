"""Bad data is never served, and what was learned by mistake is unlearned."""

import json

import numpy as np
import pandas as pd
import pytest

import towerline
from trainer.records.changes import changed_days
from trainer.records.training import TrainingRecord
from trainer.status import training_start
from transforms.dataset import Dataset
from transforms.storage import versions


def with_a_bot(day):
    bot = day.sample(frac=0.43, random_state=0).assign(item_id="i149")
    return pd.concat([day, bot.assign(user_id=[f"cookie{n}" for n in range(len(bot))])])


def with_junk(day):
    junk, random = day.sample(4000, replace=True, random_state=0), np.random.default_rng(0)
    tail = sorted({f"i{n}" for n in range(150)} - set(day.item_id))[:10]
    users = [f"u{n}" for n in random.integers(200, size=len(junk))]
    return pd.concat([day, junk.assign(item_id=random.choice(tail, len(junk)), user_id=users)])


def with_one_item(day):
    return day.assign(item_id="i149")


def swapped(day):
    return day.assign(user_id=day.item_id, item_id=day.user_id)


def days(project):
    return [int(day.name[-2:]) for day in Dataset.open(project.output).days]


def tower_outputs(project):
    """Of one query and of every item. An item's last coordinate is its trend."""
    recommender = towerline.Recommender.load(project.config)
    items = [recommender.embed_item(f"i{n}")[:-1] for n in range(150)]
    return [recommender.embed_query("u3", ["i1", "i2"]), *items]


@pytest.mark.parametrize("poisoned", [with_a_bot, with_junk, with_one_item, swapped])
def test_a_poisoned_day_is_held_and_nothing_is_published(command, project, later_days, poisoned):
    project.deliver(13, poisoned(later_days[13]))
    result = command("run", project.path, "--json")
    outcome = json.loads(result.out)
    assert result.code == outcome["exit_code"] == 3
    assert [held["name"] for held in outcome["held"]] == ["2024-01-13"]
    assert outcome["held"][0]["reasons"][0] in result.err
    assert 13 not in days(project) and versions.published(project.output) == [1]
    assert towerline.status(project.config).next_run == {}


def test_a_cut_catalogue_is_held_and_the_whole_one_stays_served(command, project):
    project.deliver_items(project.items[:8])
    assert command("export", project.path).code == 3
    assert command("run", project.path).code == 0
    status = towerline.status(project.config)
    assert [held.name for held in status.held] == ["catalogue"]
    assert (status.serving.version, status.serving.items) == (1, 150)


def test_good_days_go_on_and_a_day_accepted_by_mistake_is_unlearned(command, project, later_days):
    project.deliver(13, with_a_bot(later_days[13]))
    stray = later_days[14][:1].assign(timestamp="2024-07-14 12:00:00")
    project.deliver(14, pd.concat([later_days[14], stray]))
    with pytest.raises(towerline.DataHeld, match="2024-01-13") as held:
        towerline.run(project.config)
    served, good = towerline.status(project.config).serving, TrainingRecord.latest(project.output)
    assert "export" in held.value.done and served.newest_day == "2024-01-14"
    assert "held-out events" in served.comparison  # Which the stray row did not switch off.
    answers, towers = project.top(k=150), tower_outputs(project)
    assert "i149" not in answers[:10]

    anyway = ["--set", "publish.max_quality_drop=1"]
    assert command("accept", project.path, "--day", "2024-01-13", *anyway).code == 0
    assert 13 in days(project) and project.top(k=150).index("i149") < answers.index("i149")

    result = command("withdraw", project.path, "--day", "2024-01-13")
    assert result.code == 0 and "2024-01-13 must be unlearned" in result.err
    assert good.fingerprint in (
        (now := TrainingRecord.latest(project.output)).fingerprint,
        now.parent,
    )
    # The towers are as they were, to the bit. The trend cannot be: the bot's user ids keep their
    # indices, so an update without events follows. It backtests the trend's forecast in one go,
    # where `good` did so after each stretch that it learned, and near ties can change places.
    assert tower_outputs(project) == towers
    assert "i149" not in project.top() and len({*project.top()} & {*answers[:10]}) >= 8
    assert towerline.status(project.config).withdrawn == ["day 2024-01-13"]


def test_a_rollback_lasts(command, project, later_days):
    first, answers = TrainingRecord.latest(project.output), project.top()
    project.deliver(13, later_days[13])
    result = command("run", project.path, "--json")
    gate = json.loads(result.out)["gate"]
    assert gate["verdict"] == "published" and gate["reason"] in result.err

    assert command("rollback", project.path).code == 0
    assert TrainingRecord.latest(project.output).fingerprint == first.fingerprint
    assert "Held: 2024-01-13" in command("status", project.path).out
    assert command("run", project.path).code == 0
    assert versions.published(project.output) == [3] and project.top() == answers

    project.deliver(14, later_days[14])
    towerline.preprocess(project.config)
    start = training_start(project.config, Dataset.open(project.output))
    assert days(project)[-2:] == [12, 14] and start.reason == "the data changed"
    assert start.checkpoint.days == first.days


@pytest.mark.parametrize(
    ("rewritten", "is_unlearned"),
    [
        (lambda day: day.drop(index=250), False),
        (lambda day: pd.concat([day, day[:40].assign(user_id="u7", item_id="i7")[::4]]), False),
        (lambda day: day.assign(item_id=np.roll(day.item_id, 1)), True),
    ],
    ids=["a row fewer", "late rows", "mended"],
)
def test_a_rewritten_day_is_learned_or_unlearned(project, rewritten, is_unlearned):
    project.deliver(11, rewritten(project.day(11)))
    towerline.preprocess(project.config)
    dataset = Dataset.open(project.output)
    start = training_start(project.config, dataset)
    if is_unlearned:
        assert start == (None, "events of 2024-01-11 must be unlearned")
    else:
        assert [day.name for day in changed_days(dataset, start.checkpoint)] == ["2024-01-11"]
