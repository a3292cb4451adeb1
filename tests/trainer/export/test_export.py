"""A trained model's export, as TF Serving and its callers meet it."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import towerline
from configs.config import Config
from configs.errors import UserError
from configs.sections.serving import Index
from trainer.export import warmup
from trainer.export.filters import attributes
from trainer.export.graph import IN_ORDER
from trainer.export.stage import export
from trainer.records.export import Export
from trainer.status import check_export, export_pending
from transforms.dataset import Dataset
from transforms.served import Served
from transforms.storage import versions

SIGNATURES = {"serving_default", "recommend_filtered", "similar_items", "embed_query", "embed_item"}
SIGNATURES |= {"recommend_user", "explain"}


@pytest.mark.skipif(sys.platform != "linux", reason="The library has another name elsewhere.")
def test_the_cpp_loader_answers_as_a_session_does(finished_run, model):
    request = {"user_id": ["u5"], "history": [["", "i3", "i1", "i4"]]}
    best = [item.decode() for item in model.call("serving_default", request)["item_ids"][0]]

    inputs, outputs = (
        getattr(model.signatures["serving_default"], n) for n in ("inputs", "outputs")
    )
    feeds = {
        inputs["user_id"].name: ([1], request["user_id"]),
        inputs["history"].name: ([1, 4], request["history"][0]),
    }
    request = json.dumps({"feeds": feeds, "fetch": outputs["item_ids"].name})
    script = Path(__file__).with_name("load_in_cpp.py")
    library = Path(tf.__file__).with_name("libtensorflow_cc.so.2")
    command = [sys.executable, "-I", "-S", script, library, versions.newest(finished_run.output)]
    printed = subprocess.run([*command, request], stdout=subprocess.PIPE, check=True).stdout
    assert all(best) and json.loads(printed) == best


def test_the_graph_needs_no_python_no_xla_and_no_custom_op(finished_run):
    path = Path(versions.newest(finished_run.output), versions.MODEL)
    graph = SavedModel.FromString(path.read_bytes()).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    assert not [n.op for n in nodes if any(word in n.op for word in ("PyFunc", "Xla", "Scann"))]
    assert not [n for n in [*nodes, *graph.library.function] if "_XlaMustCompile" in n.attr]


def test_no_function_that_runs_in_order_can_block_a_thread(finished_run):
    path = Path(versions.newest(finished_run.output), versions.MODEL)
    library = SavedModel.FromString(path.read_bytes()).meta_graphs[0].graph_def.library
    bodies = {function.signature.name: function.node_def for function in library.function}
    calls = [node for body in bodies.values() for node in body if "executor_type" in node.attr]
    in_order = [node for node in calls if node.attr["executor_type"].s.decode() == IN_ORDER]
    ops = {node.op for call in in_order for node in bodies[call.attr["f"].func.name]}
    assert "Unique" in ops and "Relu" in ops
    assert not [op for op in ops if op.endswith(("If", "While", "Case", "Call", "MapDefun"))]


def test_every_signature_is_dense_batch_first_and_warmed_up(finished_run, model):
    requests = dict(warmup.read(versions.newest(finished_run.output)))
    assert requests.keys() == SIGNATURES
    for name, request in requests.items():
        signature = model.signatures[name]
        assert request.keys() == set(signature.inputs)
        for tensor in (*signature.inputs.values(), *signature.outputs.values()):
            assert tensor.name and tensor.tensor_shape.dim[0].size == -1
        assert all(len(output) == 1 for output in model.call(name, request).values())


def test_saved_model_load_takes_the_documented_names(finished_run, model):
    folder = versions.newest(finished_run.output)
    loaded = tf.saved_model.load(folder)
    for name, request in warmup.read(folder):
        if "require" in request:
            request["require"] = np.array([[b"price<30"]], object)
        answer = loaded.signatures[name](**{n: tf.constant(v) for n, v in request.items()})
        for output, values in model.call(name, request).items():
            if values.dtype == object:
                assert values[0, 0] and (answer[output].numpy() == values).all()
            else:
                np.testing.assert_allclose(answer[output], values, atol=1e-5)


def test_attributes_change_without_the_graph_or_the_weights(finished_run, tmp_path):
    """Today's catalogue has one new column, and none of those that the version had."""
    version = Path(versions.newest(finished_run.output))
    folder = Path(shutil.copytree(version, tmp_path / "2"))
    catalogue = Dataset.open(finished_run.output).catalogue()
    stock = pa.table({"stock": np.arange(len(catalogue.ids), dtype=float)})
    attributes.rewrite(folder, replace(catalogue, attributes=stock), finished_run)

    for name in (versions.MODEL, "variables/variables.data-00000-of-00001"):
        assert (folder / name).read_bytes() == (version / name).read_bytes()
    model = Served(str(folder), optimised=False)
    model.call("recommend_filtered", dict(warmup.read(str(folder)))["recommend_filtered"])
    found = model.call("recommend_filtered", {"k": [5], "require": [["stock<3"]]})["item_ids"]
    assert {item.decode() for item in found[0]} == {"", *catalogue.ids[:3].to_pylist()}


def test_the_record_holds_what_was_measured(finished_run):
    record = Export.latest(finished_run.output)
    assert (record.version, record.search.kind, record.search.items) == (1, "exact", 150)
    assert record.search.recall == 1 and record.search.search_ms > 0
    assert export_pending(finished_run) is None


def test_python_takes_and_gives_plain_lists(finished_run):
    recommender = towerline.Recommender.load(finished_run)
    items = pd.read_csv(finished_run.items.path).set_index("item_id")
    user = Dataset.open(finished_run.output).ids("users")[0].as_py()
    past = recommender.history(user)
    found = recommender.recommend(user, k=200)
    assert past and {r.item for r in found} == set(items.index) - set(past)
    assert [r.title for r in found] == list(items.title[[r.item for r in found]])

    tagged = recommender.recommend(history=["i1"], k=200, require=["genres=genre1"], exclude=["i2"])
    wanted = set(items.index[["genre1" in g.split("|") for g in items.genres]])
    assert {r.item for r in tagged} == wanted - {"i1", "i2"}

    row = items.loc[found[0].item]
    features = {**row[["title", "brand", "price"]], "genres": row.genres.split("|")}
    stored = recommender.embed_item(row.name)
    assert recommender.embed_item(row.name, features) == pytest.approx(stored, abs=1e-5)
    assert recommender.embed_item(row.name, {"brand": "other"}) != pytest.approx(stored, abs=1e-3)

    for mistake, named in [
        ({"history": "i1"}, "takes a list"),
        ({"k": 10_001}, "10,000"),
        ({"context": {"device": "tv"}}, "no feature 'device'"),
        ({"seed_item": "i1"}, "log.seed_item"),
    ]:
        with pytest.raises(UserError, match=named):
            recommender.recommend(**mistake)


def test_context_and_seed_item_reach_the_model_under_any_name(tmp_path):
    """The device decides the item's letter, and the seed item its digit."""
    rng = np.random.default_rng(0)
    device, seed = rng.choice(["a", "b"], 3000), rng.integers(4, size=3000)
    log = pd.DataFrame({"Gerät (Typ)": device, "playing": [f"a{(n + 1) % 4}" for n in seed]})
    log.assign(item=device + seed.astype(str), time=1.7e9 + np.arange(3000) * 60).to_csv(
        tmp_path / "log.csv"
    )
    columns = {"item": "item", "seed_item": "playing", "time": "time"}
    context = {"Gerät (Typ)": {"type": "categorical"}}
    config = Config.model_validate(
        {
            "log": {"path": str(tmp_path / "log.csv"), **columns, "context": context},
            "train": {"epochs": 4},
            "model": {"dimensions": 16},
            "index": {"kind": "scann"},
            "output": str(tmp_path / "run"),
        }
    )
    towerline.preprocess(config), towerline.train(config), export(config)
    recommender = towerline.Recommender.load(config)
    for letter, digit in (("a", 0), ("b", 0), ("b", 3)):
        (best,) = recommender.recommend(
            seed_item=f"a{(digit + 1) % 4}", context={"Gerät (Typ)": letter}, k=1
        )
        assert best.item == f"{letter}{digit}"
    loaded = tf.saved_model.load(versions.newest(config.output))
    inputs = loaded.signatures["embed_query"].structured_input_signature[1]
    assert inputs.keys() == {"user_id", "history", "seed_item", "Ger_t__Typ_"}
    with pytest.raises(UserError, match="a list for each user"):
        towerline.batch(config, tmp_path / "top")


def test_a_column_named_like_an_input_is_refused_at_once():
    log = {"path": "log", "user": "u", "item": "i", "context": {"k": {"type": "numeric"}}}
    with pytest.raises(UserError, match="column 'k'"):
        check_export(Config.model_validate({"log": log, "output": "run"}))


PLACELESS = ("Identity", "NoOp", "ReadVariableOp")  # TensorFlow puts these beside their inputs.
TWO_DEVICES = """
import sys, towerline, tensorflow as tf
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from trainer.export.stage import export
config = towerline.Config.model_validate_json(sys.argv[1])
with tf.device("/CPU:1"):
    export(config)
    print(len(towerline.Recommender.load(config).recommend("u1", k=3)))
"""


def test_export_keeps_to_the_first_cpu_where_another_device_is_the_default(small_run, tmp_path):
    """The second CPU stands in for a GPU. A step that runs in order hangs if it spans two."""
    output = shutil.copytree(small_run.output, str(tmp_path / "run"))
    config = small_run.model_copy(update={"output": output, "index": Index(k=5)})
    command = [sys.executable, "-c", TWO_DEVICES, config.model_dump_json()]
    assert subprocess.run(command, stdout=subprocess.PIPE, timeout=300).stdout.split() == [b"3"]

    path = Path(versions.path(output, 2), versions.MODEL)
    graph = SavedModel.FromString(path.read_bytes()).meta_graphs[0].graph_def
    steps = [f.node_def for f in graph.library.function if "on_cpu" in f.signature.name]
    nodes = [node for body in steps for node in body if node.op not in PLACELESS]
    variables = [node for node in graph.node if node.op == "VarHandleOp"]
    numeric = [node for node in variables if node.attr["dtype"].type != tf.string.as_datatype_enum]
    assert nodes and numeric and all(node.device.endswith("CPU:0") for node in nodes + numeric)
