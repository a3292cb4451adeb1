"""A process sets its devices and its strategy once, so each case has processes of its own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from configs.loading import load
from pipeline.preprocess.stage import preprocess
from towerline.simulate import simulate
from trainer.records.training import TrainingRecord
from trainer.training.stage import train
from transforms.storage.arrays import read_arrays

SETTINGS = ["model.preset=paper", "model.dimensions=8", "items=null", "train.batch_size=501"]
TWO_DEVICES = """
import trainer, tensorflow as tf, typer
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from trainer.training import distribution
from trainer import task
assert distribution.cluster().strategy.num_replicas_in_sync == 2
typer.run(task.main)
"""
# Starts every task of a cluster, and ends when those that ought to finish have.
CLUSTER = """
import json, os, subprocess, sys
jobs, command = json.loads(sys.argv[1]), [sys.executable, "-m", "trainer.task", *sys.argv[2:]]
tasks = [{"type": job, "index": index} for job in jobs for index in range(len(jobs[job]))]
environments = [os.environ | {"TF_CONFIG": json.dumps({"cluster": jobs, "task": t})} for t in tasks]
processes = [subprocess.Popen(command, env=environment) for environment in environments]
try:
    sys.exit(any([p.wait(400) for p in processes[: 1 if "ps" in jobs else None]]))
finally:
    for process in processes:
        process.kill()
"""
ISOLATED = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A run that one replica trained. The paper's preset has no dropout, so replicas can agree."""
    folder = tmp_path_factory.mktemp("alone")
    simulate(folder, events=5000, users=100, items=200, days=5)
    config = load(folder / "config.yaml", SETTINGS)
    preprocess(config)
    train(config)
    return folder


def trained_by(launcher, alone, tmp_path, *settings):
    folder = Path(
        shutil.copytree(alone, tmp_path / "copy", ignore=shutil.ignore_patterns("checkpoints"))
    )
    arguments = [folder / "config.yaml", *(f"--set={each}" for each in (*SETTINGS, *settings))]
    environment = os.environ | {"GRPC_FAIL_FAST": "use_caller"}
    subprocess.run([*launcher, *arguments], check=True, timeout=450, env=environment)
    return TrainingRecord.latest(str(folder / "run"))


def in_a_network_of_its_own(jobs):
    """TensorFlow's servers listen on all interfaces."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("no network namespace can be made here")
    return [*ISOLATED, sys.executable, "-c", CLUSTER, json.dumps(jobs)]


def assert_same_training(record, alone):
    """Adam's first moments are sums of the gradients, and Adagrad's slots sums of their squares."""
    single = TrainingRecord.latest(str(alone / "run"))
    assert [p.loss for p in record.curve] == pytest.approx([p.loss for p in single.curve], rel=1e-4)
    ours, theirs = read_arrays(record.file("weights")), read_arrays(single.file("weights"))
    for name, expected in theirs.items():
        np.testing.assert_allclose(
            ours[name], expected, atol=5e-3 * np.abs(expected).max(), err_msg=name
        )


def test_two_mirrored_replicas_learn_what_one_does(alone, tmp_path):
    assert_same_training(trained_by([sys.executable, "-c", TWO_DEVICES], alone, tmp_path), alone)


@pytest.mark.namespace
def test_two_workers_learn_what_one_does(alone, tmp_path):
    launcher = in_a_network_of_its_own({"chief": ["127.0.0.1:2220"], "worker": ["127.0.0.1:2221"]})
    assert_same_training(trained_by(launcher, alone, tmp_path), alone)


@pytest.mark.namespace
def test_parameter_servers_hold_the_embeddings_and_the_estimator(alone, tmp_path):
    jobs = {"chief": ["127.0.0.1:2220"], "worker": ["127.0.0.1:2221", "127.0.0.1:2222"]}
    launcher = in_a_network_of_its_own(jobs | {"ps": ["127.0.0.1:2223"]})
    record = trained_by(launcher, alone, tmp_path, "model.preset=default", "train.epochs=4")
    weights = read_arrays(record.file("weights"))
    losses = [point.loss for point in record.curve if point.phase == "train"]
    assert losses[-1] < losses[0]
    assert weights["estimator/step"] > 0.5 * weights["steps"]
