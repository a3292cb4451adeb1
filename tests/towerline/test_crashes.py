import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import pytest

import towerline
from benchmarks.crashes import checks, victim
from configs.errors import UserError
from pipeline.runner import beam_job
from trainer.records.training import TrainingRecord
from transforms.runtime.exits import storage_errors


def test_runs_that_are_killed_in_turn_end_like_one_left_alone(finished_run, config_file, tmp_path):
    config = finished_run.model_copy(update={"output": str(tmp_path / "run")})
    draws, temporary = random.Random(0), tmp_path / "temporary"
    run = partial(victim.run, [str(config_file)], Path(config.output), temporary)
    for stage, changes in (("preprocess", 40), ("train", 6), ("export", 6)):
        assert run(victim.Kill(stage, "changes", draws.randrange(changes))).was_killed
        assert checks.served(config.output) == {}
        assert len(list(temporary.iterdir())) == 1  # The last victim's folder, and no other's.
    assert list(towerline.run(config)) == ["export", "report"]
    assert run().code == 0 and list(temporary.iterdir()) == []
    assert checks.examples(config.output) == checks.examples(finished_run.output)
    assert checks.served(config.output) == checks.served(finished_run.output)
    assert checks.leftovers(config.output) == []


def test_a_beam_job_from_python_keeps_its_files_where_the_next_run_looks(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(ZeroDivisionError), beam_job():
        assert [path.name[:18] for path in tmp_path.iterdir()] == ["towerline-scratch-"]
        raise ZeroDivisionError
    assert list(tmp_path.iterdir()) == []


def test_a_truncated_shard_is_named_and_rebuilt(copied_run, finished_run):
    shard = sorted(Path(copied_run.output).glob("data/*/*"))[5]
    os.truncate(shard, shard.stat().st_size // 2)
    assert str(shard) in towerline.run(copied_run)["preprocess"]
    assert checks.examples(copied_run.output) == checks.examples(finished_run.output)


def test_a_truncated_checkpoint_is_named_and_trained_again(copied_run):
    weights = Path(TrainingRecord.latest(copied_run.output).file("weights"))
    size = weights.stat().st_size
    os.truncate(weights, size // 2)
    assert str(weights) in towerline.run(copied_run)["train"]
    assert weights.stat().st_size == size


@pytest.mark.parametrize(
    "record", ["manifest.json", "checkpoints/record.json", "serving/1/assets.extra/towerline.json"]
)
def test_a_newer_format_is_refused(copied_run, record):
    path = Path(copied_run.output, record)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(UserError, match=f"{record} has format 99.*Upgrade"):
        towerline.run(copied_run)


def test_a_full_disk_is_recognised_inside_another_error():
    with pytest.raises(UserError, match="disk is full"), storage_errors():
        try:
            Path("/dev/full").write_text("x")
        except OSError as error:
            raise RuntimeError("A bundle failed") from error


ON_A_FULL_DISK = """
mount -t tmpfs -o size="$(($(du -sk "$RUN" | cut -f1) + 40))k" none "$DISK" || exit
cp -a "$RUN/." "$DISK"
"$@"; code=$?
cp -a "$DISK" "$AFTER"; exit $code
"""


@pytest.mark.namespace
def test_a_full_disk_spares_the_served_version(config_file, finished_run, tmp_path):
    isolated = ["unshare", "-rmn", "sh", "-c"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("This machine gives no mount namespaces.")
    disk, after = tmp_path / "disk", tmp_path / "after"
    disk.mkdir()
    run = [sys.executable, "-m", "towerline", "run", config_file, "--set", f"output={disk}"]
    ended = subprocess.run(
        [*isolated, ON_A_FULL_DISK, "-", *run, "--set", "index.k=20"],
        env=os.environ | {"RUN": finished_run.output, "DISK": str(disk), "AFTER": str(after)},
        capture_output=True,
        text=True,
    )
    assert ended.returncode == 2
    _, error = ended.stderr.splitlines()  # Nor has any library said a word.
    assert error.startswith("Error: The disk is full.")
    assert checks.served(str(after)) == checks.served(finished_run.output)
    assert checks.leftovers(str(after)) == []
