"""What Dataflow needs, without Dataflow: other file systems, other processes, and a dry run."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import pytest
import tensorflow as tf
import yaml
from apache_beam.runners.dataflow.dataflow_runner import DataflowRunner
from apache_beam.transforms import userstate

from configs.errors import UserError
from pipeline.events import shuffle
from pipeline.planning.plan import task_size
from pipeline.preprocess import job, stage
from pipeline.preprocess.stage import preprocess
from pipeline.preprocess.status import find_changes
from pipeline.runner import LocalRunner, check_flags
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
    assert {"Read", "By user", "Write shards"} <= steps
    assert any("AnalyzeDataset" in step for step in steps)
    assert any(b"towerline" in each.payload for each in pipeline.environments.values())
    assert not (shop.output / "manifest.json").exists()


def test_each_stage_comes_after_those_that_write_what_it_reads(shop):
    """Beam's own order varies from one call to the next, and is wrong in some."""
    shop.write("0.csv", shop.day(0))
    shop.run()
    shop.write("1.csv", shop.day(1))
    pipeline = beam.Pipeline(LocalRunner())
    job.build(pipeline, find_changes(shop.config()))
    graph = pipeline.to_runner_api()
    for _ in range(15):
        stages = LocalRunner().create_stages(graph)[1]
        names = [each.name for each in stages]
        for at, each in enumerate(stages):
            assert not {earlier.name for earlier in each.must_follow} & set(names[at:])


def test_on_a_cluster_the_data_passes_through_beam_in_bounded_elements(
    four_days, shop, monkeypatch
):
    first, dataset, _ = four_days
    chunks, opened = [], shuffle.Chunk.open
    monkeypatch.setattr(stage, "is_distributed", lambda pipeline: True)
    monkeypatch.setattr(shuffle, "MOST_BYTES", 600)
    monkeypatch.setattr(shuffle.Chunk, "open", lambda chunk: chunks.append(chunk) or opened(chunk))

    again = shop.run(log={"path": str(first.log)})

    assert shards(again) == shards(dataset)
    assert all(chunk.content for chunk in chunks)
    assert max(len(opened(chunk)) for chunk in chunks if "key" in opened(chunk).schema.names) < 15


def test_beam_still_finds_the_state_of_another_programs_step():
    spec = userstate.BagStateSpec("seen", beam.coders.VarIntCoder())
    seen = beam.DoFn.StateParam(spec)

    class Remember(beam.DoFn):
        def process(self, element, seen=seen):
            yield element

    assert userstate.get_dofn_specs(Remember()) == ({spec}, set())
    assert userstate.get_dofn_specs(beam.FlatMap(Remember().process).fn) == ({spec}, set())


def test_the_number_of_chunks_grows_no_faster_than_the_log():
    for rows in (10**6, 10**8, 10**10):
        assert (rows / task_size(rows, 250_000)) ** 2 <= rows / 3900


def shards(dataset):
    return [Path(file).read_bytes() for day in dataset.days for file in day.files]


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

    assert shards(Dataset.open(str(shop.output))) == shards(dataset)

    (shop.folder / "items.csv").write_text("id\n" + "".join(f"sku{n}\n" for n in range(30)))
    command += ["--set=items.path=items.csv", "--set=items.id=id", "--set=output=other"]
    failed = subprocess.run(
        [*isolated, *command], cwd=shop.folder, capture_output=True, text=True, timeout=200
    )
    assert failed.returncode == 2
    assert re.search(
        r"(?s)\nError: Only 0 of [^/]*items.csv.*zeros included.\n$",
        failed.stderr.replace(str(shop.folder) + "/", ""),
    )
