"""Exit code 3 rings once for a new hold, and on every run while the served model lags."""

import json
import sys
from pathlib import Path

import pytest

import towerline
from pipeline import __main__ as pipeline_command
from pipeline import alarms
from towerline.operations.work import StageRunner, session
from trainer.records.export import Export, Refusal
from transforms.storage import versions
from transforms.storage.events import Held
from transforms.storage.manifest import Manifest

DAY = 86_400 * 10**6


def hold(config, *days, run="check", present=12):
    """Adds held days of January to the manifest of a data set that ends on the 12th."""
    manifest = Manifest.latest(config.output)
    held = manifest.held + [Held(f"2024-01-{day}", ("It is odd.",), run=run) for day in days]
    time = manifest.days[-1].last_time + (present - 12) * DAY
    manifest = manifest.model_copy(update={"held": held, "present": time})
    manifest.write(Manifest.path(config.output))


@pytest.mark.parametrize(
    ("days", "run", "present", "behind"),
    [
        ((13, 14, 15), "check", 15, None),
        ((13, 14, 15, 16), "check", 16, 4),
        ((13, 14, 15, 16, 17), "", 17, 5),
        ((13, 31), "check", 13, None),
        ((10, 11), "check", 20, None),
    ],
    ids=["three days", "four days", "by a rollback", "dated far ahead", "older than the model"],
)
def test_every_run_exits_3_while_holds_keep_the_model_behind(
    command, copy, copied_run, days, run, present, behind
):
    hold(copied_run, *days, run=run, present=present)
    status = towerline.status(copied_run)
    assert status.present.startswith(f"2024-01-{present}T")
    assert (status.behind is None) == (behind is None)
    for _ in range(2):
        result = command("run", *copy, "--json")
        outcome = json.loads(result.out)
        assert result.code == outcome["exit_code"] == (3 if behind else 0)
        assert outcome["behind"] == status.behind
    assert "Nothing to do" in result.err
    for shown in (result.err, command("status", *copy).out):
        assert (f"is {behind} days behind the log, as days are held" in shown) == bool(behind)
    assert command("preprocess", *copy).code == result.code


@pytest.mark.parametrize(("days", "is_behind"), [(3, False), (4, True)])
def test_refusals_leave_the_model_behind_too(copied_run, days, is_behind):
    served = Export.latest(copied_run.output)
    served.learned_until -= days * DAY
    served.write(f"{versions.path(copied_run.output, 1)}/{versions.RECORD}")
    assert towerline.status(copied_run).behind is None  # It only waits for the next run.
    Refusal(inputs={}, reason="It is worse.").write(Refusal.path(copied_run.output))
    assert ("the gate refuses" in (towerline.status(copied_run).behind or "")) == is_behind


@pytest.mark.parametrize("crash", [ZeroDivisionError, KeyboardInterrupt, towerline.UserError])
def test_a_hold_that_a_crash_cut_short_rings_on_the_next_run(copied_run, crash):
    hold(copied_run, 13, run="earlier")
    for _ in range(2):
        with pytest.raises(crash), session(copied_run):
            if len(Manifest.latest(copied_run.output).held) == 1:
                hold(copied_run, 14)
            raise crash
    with pytest.raises(towerline.DataHeld, match=r"^2024-01-14 .* It is odd"):
        towerline.run(copied_run)
    assert towerline.run(copied_run) == {}
    assert not Path(alarms.KnownHolds.path(copied_run.output)).exists()


def test_a_refusal_and_a_new_hold_are_both_told(command, copy, copied_run, monkeypatch):
    def hold_and_refuse(_):
        hold(copied_run, 13)
        raise towerline.PublishRefused("Not published: it is worse.")

    monkeypatch.setattr(StageRunner, "run", hold_and_refuse)
    code, _, messages = command("run", *copy)
    assert code == 3 and "it is worse" in messages and "It is odd" in messages


def test_the_pipeline_alone_rings_for_a_hold_that_a_crash_cut_short(
    project, later_days, monkeypatch, capsys
):
    project.deliver(13, later_days[13].assign(item_id="i149"))
    monkeypatch.setattr(sys, "argv", ["pipeline", str(project.path)])
    with monkeypatch.context() as patched, pytest.raises(ZeroDivisionError):
        patched.setattr("pipeline.preprocess.stage._report", lambda *_: 1 / 0)
        pipeline_command.main()
    with pytest.raises(SystemExit, match="3"):
        pipeline_command.main()
    assert "Error: 2024-01-13" in capsys.readouterr().err
    pipeline_command.main()

    hold(project.config, 14, 15, 16, present=16)
    with pytest.raises(SystemExit, match="3"):
        pipeline_command.main()
    assert "The data set is 4 days behind the log" in capsys.readouterr().err
