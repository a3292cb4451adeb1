from pathlib import Path

import pandas as pd
import pytest

import configs
from configs.errors import UserError
from configs.loading import load
from towerline.init import propose
from transforms.reading import Piece, read_log


def rows(header, row, count=60):
    return "\n".join([header, *map(row, range(count))]) + "\n"


def test_a_shop_export(save, tmp_path, capsys):
    log = rows(
        "Sales report\nOrderNo;Product Code;Qty;Order Date;CustomerID",
        lambda n: f"{n // 3};{n % 20:04};{n % 7 - 1};{n % 28 + 1:02}.01.2024 09:00;{n % 5}.0",
    )
    items = rows(
        "row;sku;name;tags;brand;price;url;year",
        lambda n: (
            f"{n};{n:04};Mug {n};t{n % 3}|t{n % 7};b{n % 4};{n},50;http://x/{n};{1990 + n % 30}"
        ),
    )
    config = load(propose(save(log), save(items, "items.csv"), tmp_path / "shop.yaml"))
    assert config.log.model_dump(exclude_defaults=True) == {
        "path": str(tmp_path / "log.csv"),
        "user": "CustomerID",
        "item": "Product Code",
        "time": "Order Date",
        "time_format": "%d.%m.%Y %H:%M",
        "session": "OrderNo",
        "where": ("Qty > 0",),
    }
    catalogue = config.items
    assert (catalogue.id, catalogue.title, catalogue.released) == ("sku", "name", "year")
    assert {name: feature.type for name, feature in catalogue.features.items()} == {
        "name": "text",
        "tags": "multi_hot",
        "brand": "categorical",
        "price": "numeric",
        "year": "numeric",
    }
    assert catalogue.decimal == ","
    assert not config.exclude_seen
    assert "Unsure of log.where" in capsys.readouterr().err


def test_unknown_names_are_a_stated_guess(save, tmp_path, capsys):
    log = rows('no,"a: #b",wann', lambda n: f"k{n % 7},p{n % 11},2024-01-{n % 28 + 1:02}")
    config = load(propose(save(log), to=tmp_path / "config.yaml"))
    assert (config.log.user, config.log.item, config.log.time) == ("no", "a: #b", "wann")
    assert "log.user: 'no'. A guess" in capsys.readouterr().err


def test_a_given_user_leaves_the_other_column_to_the_item(save, tmp_path):
    path = save(rows("was,wer", lambda n: f"p{n % 11},k{n % 7}"))
    assert load(propose(path, to=tmp_path / "a.yaml", overrides=["log.user=wer"])).log.item == "was"


def test_a_time_or_an_amount_is_never_guessed_to_be_the_item(save, tmp_path):
    path = save(rows("user,day,stars", lambda n: f"u{n % 7},2024-01-{n % 28 + 1:02},{n % 5}"))
    with pytest.raises(UserError, match="Found no item column"):
        propose(path, to=tmp_path / "config.yaml")


def test_a_line_break_in_a_name_is_spelled_as_a_space(tmp_path):
    log = pd.DataFrame({"user": ["a", "b"], "item": ["x", "y"]})
    items = pd.DataFrame({"item": ["x", "y"], "a\nb": ["p", "q"], "c\nd": ["same", "same"]})
    assert list(load(propose(log, items, tmp_path / "config.yaml")).items.features) == ["a b"]


def test_the_log_as_its_own_catalogue_gives_no_answers_away(save, tmp_path):
    path = save(rows("user,item,colour", lambda n: f"u{n % 7},i{n % 10},c{n % 2}"))
    assert list(load(propose(path, path, tmp_path / "config.yaml")).items.features) == ["colour"]


@pytest.mark.parametrize(
    ("content", "message", "overrides"),
    [
        ("1::2\n3::4\n", "no header", ["log.separator=::", "log.columns=[user, item]"]),
        ("user,item\né,1\n".encode("cp1252"), "(?s)`encoding`.*--set", ["log.encoding=cp1252"]),
        ("user,item,date\na,1,01/02/2024\n", "month comes first", ["log.time_format=%d/%m/%Y"]),
    ],
)
def test_what_cannot_be_known_is_asked_for(save, tmp_path, content, message, overrides):
    target = tmp_path / "config.yaml"
    with pytest.raises(UserError, match=message):
        propose(save(content), to=target)
    assert not target.exists()
    assert load(propose(save(content), to=target, overrides=overrides)).log.item == "item"


def test_null_users_are_filtered_out(save, tmp_path):
    path = save("user,item\na,1\n\\N,2\nNULL,3\n")
    config = load(propose(path, to=tmp_path / "config.yaml"))
    assert next(read_log(Piece(path), config.log)).rows["user"].to_pylist() == ["a"]


def test_an_existing_config_is_kept(save):
    target = save("mine", "config.yaml")
    with pytest.raises(UserError, match="exists already"):
        propose(save("user,item\na,1\n"), to=target)
    assert Path(target).read_text() == "mine"


@pytest.mark.parametrize("path", sorted(Path(configs.__file__).parent.glob("*.yaml")))
def test_example_configs_are_valid(path):
    assert Path(load(path).output).parts[-2:] == ("runs", path.stem)
