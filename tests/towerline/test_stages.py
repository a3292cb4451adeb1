from pathlib import Path

import pyarrow.parquet as pq
import pytest

import towerline
from transforms.storage import versions


def decoded(path):
    is_table = path.suffix == ".parquet"
    return str(pq.read_table(path).to_pydict()).encode() if is_table else path.read_bytes()


def test_a_setting_redoes_only_its_stages_and_a_rollback_holds(command, copy, copied_run):
    changed = [*copy, "--set", "evaluate.k=[5]"]
    result = command("run", *changed)
    assert result.stages == ["evaluate", "report"] and "Recall@5" in result.out

    changed += ["--set", "index.k=20"]
    result = command("run", *changed)
    assert result.stages == ["export", "report"]
    assert "[export] the `index` settings changed" in result.err

    assert command("rollback", *changed).code == 0
    assert command("run", *changed).stages == []
    assert len(towerline.Recommender.load(copied_run).similar("i1", k=100)) == 100


def test_a_single_stage_never_passes_stale_output_in_silence(command, copy):
    result = command("train", *copy, "--set", "data.retention_days=5")
    assert "`towerline preprocess` has work" in result.err and result.stages == []
    assert command("evaluate", *copy, "--set", "model.dimensions=8").code == 2


def test_a_refused_publish_exits_3_with_a_report(command, copy, copied_run, monkeypatch):
    def refuse(*_):
        raise towerline.PublishRefused("the weights are not finite.")

    monkeypatch.setattr("trainer.export.stage.assemble", refuse)
    result = command("run", *copy, "--set", "index.k=20")
    assert result.code == 3 and "not finite" in result.err
    assert "not finite" in Path(copied_run.output, "report", "index.html").read_text()
    assert versions.published(copied_run.output) == [1]


def test_erase_reaches_the_data_and_the_served_model(command, copy, copied_run):
    def files_naming(user):
        stored = (path for path in Path(copied_run.output).rglob("*") if path.is_file())
        return [path for path in stored if user.encode() in decoded(path)]

    before = towerline.Recommender.load(copied_run)
    assert before.history("u123") and files_naming("u123")
    assert command("erase", *copy, "--user", "u123").code == 0
    after = towerline.Recommender.load(copied_run)
    assert after.history("u123") == [] and files_naming("u123") == []
    assert versions.published(copied_run.output) == [2]
    assert len(list(Path(copied_run.output).glob("checkpoints/*.weights.npz"))) == 1
    assert towerline.run(copied_run) == {}


def test_erase_takes_a_list(finished_run):
    with pytest.raises(towerline.UserError, match="takes a list"):
        towerline.erase(finished_run, "u1")


def test_export_serves_new_prices_without_training_and_notices_a_removal(command, project):
    items, before = project.items, project.top()
    cheapest = items.price.idxmin()
    assert project.top(require=[f"price<={items.price.min()}"]) == [items.item_id[cheapest]]
    items.price = items.price.shift(1, fill_value=items.price.iloc[-1])
    project.deliver_items(items)
    result = command("export", project.path)
    assert result.stages == ["preprocess", "export", "report"] and "same model" in result.err
    assert project.top() == before
    assert project.top(require=[f"price<={items.price.min()}"]) == [items.item_id[cheapest + 1]]
    assert towerline.export(project.config) == {}

    project.deliver_items(items[items.item_id != before[0]])
    assert command("export", project.path).code == 0
    assert before[0] not in project.top(k=150)
