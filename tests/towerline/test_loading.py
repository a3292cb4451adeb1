import re
import runpy
from pathlib import Path

import pytest
import yaml

from configs.config import Config
from configs.errors import UserError
from configs.loading import MAX_BYTES, absolute, load
from configs.section import keys

LOG = "log: {path: logs/*.csv, user: u, item: i}\n"
VALID = LOG + "output: out\n"


@pytest.fixture
def loaded(tmp_path):
    def write_and_load(text, *overrides):
        (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load(tmp_path / "c.yaml", overrides)

    return write_and_load


def test_paths_start_at_the_file(loaded, tmp_path):
    config = loaded(VALID + "items: {path: ../i.csv, id: i}\nsimilar: {labels: /data/pairs.csv}")
    assert config.log.path == f"{tmp_path}/logs/*.csv"
    assert config.items.path == f"{tmp_path.parent}/i.csv"
    assert config.similar.labels == "/data/pairs.csv"
    assert config.output == f"{tmp_path}/out"


def test_urls_are_kept_and_can_anchor_relative_paths():
    assert absolute("store://bucket/out/", "/home") == "store://bucket/out"
    assert absolute("../logs", "store://bucket/configs") == "store://bucket/logs"


def test_values_stay_as_typed(loaded):
    config = loaded("\ufefflog: {path: a, user: no, item: 010}\noutput: 2024\nexclude_seen: no")
    assert (config.log.user, config.log.item, config.exclude_seen) == ("no", "010", False)


def test_a_config_survives_a_trip_through_yaml(loaded):
    config = loaded(VALID)
    assert loaded(yaml.safe_dump(config.model_dump(mode="json", by_alias=True))) == config


def test_overrides(loaded, tmp_path):
    config = loaded(
        VALID + "items: {path: i.csv, id: i}",
        *("index.k=7", "evaluate.k=[1, 2]", "items=null", "log.path=*.tsv", "log.time=a=b"),
    )
    assert (config.index.k, config.evaluate.k, config.items) == (7, (1, 2), None)
    assert (config.log.path, config.log.time) == (f"{tmp_path}/*.tsv", "a=b")


def test_a_loaded_config_takes_overrides(loaded):
    config = loaded(VALID)
    assert load(config) is config
    assert load(config, ["index.k=7"]) == loaded(VALID, "index.k=7")


def test_an_override_changes_one_use_of_an_alias(loaded):
    items = "items: {path: i.csv, id: i, features: {a: &kind {type: text}, b: *kind}}"
    features = loaded(VALID + items, "items.features.a.type=numeric").items.features
    assert (features["a"].type, features["b"].type) == ("numeric", "text")


ALIAS_BOMB = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n}: &a{n} {{<<: [*a{n - 1}, *a{n - 1}]}}\n" for n in range(1, 60)
)
MISTAKES = {
    "unknown key `exlude_seen`. Did you mean `exclude_seen`?": VALID + "exlude_seen: false",
    "unknown key `epochs`. Did you mean `train.epochs`?": VALID + "epochs: 3",
    "The keys here are kind, k,": VALID + "index: {zzz: 1}",
    "greater than or equal to 0": VALID + "seed: -1",
    "Did you mean `items.features.a.type`?": (
        VALID + "items: {path: a, id: i, features: {a: {typ: text}}}"
    ),
    "`output` is missing": LOG,
    "Choose a folder without them": LOG + "output: runs[1]",
    "`index.kind` should be 'auto'": VALID + "index: {kind: fast}",
    "`items` should hold keys such as path": VALID + "items: items.csv",
    "line 3: `output` is given twice": VALID + "output: other",
    "line 2: not valid YAML": "log:\n  path: *.csv",
    "is not a config": "user,item\n1,2\n",
    "is not UTF-8": b"\xff\xfe",
    "larger than a config may be": "#" * (MAX_BYTES + 1),
    "Use fewer aliases": ALIAS_BOMB,
    "is not a YAML config": "[" * 2000,
    "could not determine a constructor": "log: !!python/object/apply:os.getcwd []",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_gives_one_line_that_names_the_file(loaded, message):
    with pytest.raises(UserError, match=re.escape(message)) as caught:
        loaded(MISTAKES[message])
    assert "c.yaml" in str(caught.value) and "\n" not in str(caught.value)


def test_an_override_needs_a_value(loaded):
    with pytest.raises(UserError, match="expected key=value"):
        loaded(VALID, "index.k")


def test_every_key_is_explained():
    assert [path for path, field in keys(Config) if not field.description] == []


def test_the_reference_is_current():
    page = Path(__file__).parents[2] / "docs" / "config.md"
    written = runpy.run_path(str(page.with_suffix(".py")))["reference"]()
    assert page.read_text(encoding="utf-8") == written, "Run `make docs`."
