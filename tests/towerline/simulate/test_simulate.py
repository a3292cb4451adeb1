import numpy as np
import pyarrow.dataset
import pytest

from configs.errors import UserError
from configs.loading import load
from towerline.simulate import Scenario, World, simulate
from towerline.simulate.world import SimulatedDay
from transforms.reading import read_entities


def drawn(**settings):
    world = World.draw(Scenario(**{"events": 40_000, "users": 300, "items": 400} | settings))
    return world, SimulatedDay(*map(np.concatenate, zip(*world.days(), strict=True)))


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_files_hold_the_worlds_events_and_the_config_names_them(tmp_path, format):
    world = simulate(tmp_path, events=1001, days=7, skipped=0.2, session_length=3, format=format)
    config = load(tmp_path / "config.yaml")
    log = pyarrow.dataset.dataset(config.log.path, format=format).to_table()
    items = pyarrow.dataset.dataset(config.items.path, format=format).to_table()
    assert len(log) == 1001
    assert log[config.log.item].to_pylist() == [f"i{i}" for day in world.days() for i in day.item]
    assert {config.log.label, config.log.session, config.log.time} < set(log.column_names)
    assert set(config.items.features) < set(items.column_names)


def test_the_seed_decides_the_log():
    first, again, other = (drawn(seed=seed)[1].item for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).mean() > 0.9


def test_items_are_drawn_by_their_true_popularity():
    world, events = drawn(days=1, focus=0, events=400_000)
    weights = next(world.popularity())
    share = weights / np.bincount(world.topic, weights)[world.topic] / world.scenario.topics_each
    expected = 400_000 * share
    assert np.abs((np.bincount(events.item) - expected) / np.sqrt(expected)).max() < 4.5


def test_the_tail_and_items_yet_to_arrive_have_no_feedback():
    world, events = drawn(tail=0.7, arrivals=0.3, drift=0.5, skipped=0.3)
    assert 0.6 < 1 - world.wanted.mean() < 0.8
    assert world.wanted[events.item].all()
    assert world.first_day[events.item].max() > 20
    assert (events.second // 86_400 >= world.first_day[events.item]).all()


def test_audiences_stay_apart_and_skip_only_what_they_do_not_like():
    world, events = drawn(audiences=2, skipped=0.4)
    liked = (world.likes[events.user] == world.topic[events.item, None]).any(1)
    assert set(world.user_audience) == {0, 1}
    assert (world.user_audience[events.user] == world.item_audience[events.item]).all()
    assert events.chosen.mean() == pytest.approx(0.6, abs=0.02)
    assert not liked[~events.chosen].any()
    assert liked[events.chosen].mean() > 0.8


def test_a_session_has_one_user_and_one_topic():
    world, events = drawn(session_length=5)
    sessions = len(set(events.visit))
    assert 40_000 / sessions == pytest.approx(5, rel=0.05)
    assert len({*zip(events.visit, events.user, world.topic[events.item], strict=True)}) == sessions


@pytest.mark.parametrize(("drift", "unchanged"), [(0, 1), (0.05, 0.95**29)])
def test_drift_moves_popularity(drift, unchanged):
    first, *_, last = drawn(drift=drift)[0].popularity()
    assert np.mean(first == last) == pytest.approx(unchanged, abs=0.06)


def test_repeats_return_to_the_users_own_items():
    def repeat_share(events):
        return 1 - len({*zip(events.user, events.item, strict=True)}) / len(events.user)

    wide = {"items": 20_000, "skew": 0, "topics": 3}
    assert repeat_share(drawn(**wide)[1]) < 0.05
    assert repeat_share(drawn(**wide, repeats=0.6)[1]) == pytest.approx(0.57, abs=0.03)


def test_news_fades_by_its_half_life_and_readers_keep_to_their_section():
    world, events = drawn(items=6000, topics=4, skew=0, half_life=3, loyalty=0.9)
    hours = (events.second - world.published[events.item]) / 3600
    assert hours.min() >= 0 and np.median(hours) == pytest.approx(3, rel=0.1)
    in_favourite = world.topic[events.item] == world.favourite[events.user]
    assert in_favourite.mean() == pytest.approx(0.945, abs=0.01)


def test_a_view_leads_to_its_own_topic_and_a_purchase_to_the_next():
    world, events = drawn(purchases=0.3, topics=10, focus=1, days=100)
    order = np.argsort(events.user, kind="stable")
    user, topic = events.user[order], world.topic[events.item][order]
    same_user = user[1:] == user[:-1]
    assert (np.diff(topic) % 10 == events.purchase[order][:-1])[same_user].all()
    assert events.purchase.mean() == pytest.approx(0.3, abs=0.02)


def test_the_config_describes_a_news_site_whose_newest_articles_have_no_clicks(tmp_path):
    habits = {"half_life": 3, "purchases": 0.2, "repeats": 0.1}
    world = simulate(tmp_path, events=900, days=3, future_days=1, **habits)
    config = load(tmp_path / "config.yaml")
    log = pyarrow.dataset.dataset(config.log.path, format="csv").to_table()
    items = read_entities(config.items).rows
    assert set(log[config.log.event].to_pylist()) == {"view", "purchase"}
    assert (items["released_at"].to_numpy() / 1e6 == 1_704_067_200 + world.published).all()
    unclicked = items["id"].filter(world.first_day == 2).to_pylist()
    assert unclicked and not set(unclicked) & set(log["item_id"].to_pylist())
    assert len(log) == 600 and (tmp_path / "future" / "2024-01-03.csv").exists()
    assert not config.exclude_seen


def test_a_folder_that_holds_a_config_is_left_alone(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(UserError, match="exists already"):
        simulate(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("settings", [{"events": 0}, {"items": 2}, {"drfit": 0.1}])
def test_bad_settings_are_named(tmp_path, settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        simulate(tmp_path, **settings)
