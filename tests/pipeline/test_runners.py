"""What Dataflow needs, without Dataflow: other file systems, other processes, and a dry run."""

import shutil
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest
import tensorflow as tf
import yaml
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner

from configs.errors import UserError
from pipeline.preprocess import job
from pipeline.preprocess.stage import preprocess
from pipeline.preprocess.status import find_changes
from pipeline.runner import check_flags
from tests.ram import rename_with_contents
from transforms.dataset import Dataset
from transforms.storage import files

WITH_BRANDS = {"id": "id", "features": {"brand": {"type": "categorical"}}}
BRANDS = "id,brand\n" + "".join(f"i{n},b{n % 3}\n" for n in range(15))


def test_input_and_output_on_a_scheme_that_is_not_local(shop, monkeypatch):
    monkeypatch.chdir(shop.folder)
    monkeypatch.setattr(tf.io.gfile, "rename", rename_with_contents)
    files.write("ram://shop/items.csv", BRANDS.encode())
    settings = {"log": {"path": "ram://shop/log"}, "output": "ram://shop/out"}
    settings["items"] = {"path": "ram://shop/items.csv", **WITH_BRANDS}
    events = []
    for day in range(2):
        events += shop.write("day.csv", shop.day(day))
        files.write(f"ram://shop/log/{day}.csv", (shop.log / "day.csv").read_bytes())
        dataset = shop.run(**settings)
    shop.assert_holds(dataset, events)
    assert dataset.manifest.days_built == 1 and len(dataset.catalogue().features.values) == 15
    assert [path.name for path in shop.folder.iterdir()] == ["log"]


def test_dataflow_accepts_the_job_in_a_dry_run(shop, monkeypatch):
    shop.write("0.csv", shop.day(0))
    (shop.folder / "items.csv").write_text("id,price\ni1,2\ni2,5\n")
    jobs, submit = [], DataflowRunner.run_pipeline
    monkeypatch.setattr(
        DataflowRunner, "run_pipeline", lambda *args: jobs.append(submit(*args)) or jobs[0]
    )
    flags = "--runner=DataflowRunner --dry_run=True --project=example --region=europe-west1"
    flags += " --temp_location=gs://bucket/temp --sdk_container_image=towerline"

    numeric = {"id": "id", "features": {"price": {"type": "numeric"}}}  # Quantiles need analysis.
    config = shop.config(items={"path": str(shop.folder / "items.csv"), **numeric})
    preprocess(config, flags.split())

    pipeline = jobs[0].job.proto_pipeline.components
    steps = {transform.unique_name for transform in pipeline.transforms.values()}
    assert {"Store/Read", "By user", "Write shards"} <= steps
    assert any("AnalyzeDataset" in step for step in steps)
    assert any(b"towerline" in each.payload for each in pipeline.environments.values())
    assert not (shop.output / "manifest.json").exists()


def test_no_side_input_is_also_a_main_input(shop):
    """The local runner would now and then hand it over empty."""
    shop.write("0.csv", shop.day(0))
    shop.run()
    shop.write("1.csv", shop.day(1))
    (shop.folder / "items.csv").write_text(BRANDS)
    pipeline = beam.Pipeline("FnApiRunner")
    items = {"path": str(shop.folder / "items.csv"), "id": "id"}
    job.build(pipeline, find_changes(shop.config(items=items, data={"retention_days": 9})))

    main, side = set(), set()
    for step in pipeline.to_runner_api().components.transforms.values():
        for tag, collection in step.inputs.items() if not step.subtransforms else ():
            (side if tag.startswith("python_side_input") else main).add(collection)
    assert side and not main & side


@pytest.mark.parametrize("flag", ["--runer=DataflowRunner", "stray", "--direct_num_workers=two"])
def test_a_flag_that_beam_would_drop_is_refused(flag):
    check_flags(["--runner", "FnApiRunner", "--direct_num_workers=1"])
    with pytest.raises(UserError, match=flag.split("=")[0]):
        check_flags([flag])


@pytest.mark.namespace
def test_separate_worker_processes_write_the_same_shards(shop, four_days):
    """Beam's workers listen on all interfaces in this mode, so they get a network of their own."""
    isolated = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("no network namespace can be made here")
    first, dataset, _ = four_days
    config = shop.config(log={"path": str(first.log)}).model_dump(mode="json", exclude_unset=True)
    (shop.folder / "config.yaml").write_text(yaml.safe_dump(config))

    command = [sys.executable, "-m", "pipeline", "config.yaml", "--direct_num_workers=2"]
    command += ["--direct_running_mode=multi_processing"]
    subprocess.run([*isolated, *command], cwd=shop.folder, check=True, timeout=200)

    def shards(dataset):
        return [Path(file).read_bytes() for day in dataset.days for file in day.files]

    assert shards(Dataset.open(str(shop.output))) == shards(dataset)
