"""The embedded server takes and refuses the bodies that TF Serving's own REST code does."""

import gzip
import json
import socket
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from towerline.serve.version import MAX_BYTES, MAX_ROWS, MAX_VALUES
from transforms.storage.versions import PAST

NAN, INFINITY = float("nan"), float("inf")


def user(name="u1", history=("i3",), **more):
    return {"user_id": name, "history": history, **more}


def rows(*instances, signature=None):
    return {"instances": instances} | ({"signature_name": signature} if signature else {})


def columns(signature=None, **inputs):
    return {"inputs": inputs} | ({"signature_name": signature} if signature else {})


def wish(name="u1", **changes):
    return user(name, k=3, exclude=[], require=[]) | changes


def filtered(*instances):
    return rows(*instances, signature="recommend_filtered")


def item(**changes):
    blank = {"item_id": "new", "title": "", "genres": [], "brand": "", "price": 9.5}
    return rows(blank | changes, signature="embed_item")


def filtered_columns(users, histories, k):
    none = [[] for _ in users]
    return columns(
        "recommend_filtered", user_id=users, history=histories, k=k, exclude=none, require=none
    )


TAKEN = {
    "padded rows": (rows(user(history=["i3", "i7"]), user("", ["", "i9"])), [2, 100]),
    "a filter": (filtered(wish(k=5, exclude=[""], require=["genres=Comedy"])), [1, 5]),
    "similar": (rows({"item_id": "i3"}, signature="similar_items"), [1, 100]),
    "a query's vector": (rows(user(), signature="embed_query"), [1, None]),
    "an item's vector": (item(title="A Film", genres=["Comedy"]), [1, None]),
    "no history": (rows(user(history=[])), [1, 100]),
    "no histories": (rows(user("", []), user("u2", [])), [2, 100]),
    "columns": (columns(user_id=["u1"], history=[["i3"]]), [1, 100]),
    "an empty column": (columns(user_id=["u1"], history=[[]]), [1, 100]),
    "a column to spare": (columns(user_id=["u1"], history=[[]], other=1), [1, 100]),
    "base64": (rows(user({"b64": "//4="}, [{"b64": "gA=="}])), [1, 100]),
    "empty lists": (filtered(wish(history=[])), [1, 3]),
    "a k each": (filtered(wish(require=["genres=genre1"]), wish("u2", k=1, require=[""])), [2, 3]),
    "a k of 0": (filtered(wish(k=0)), [1, 0]),
    "one k for all": (filtered_columns(["u1", "u2"], [["i3"], ["i4"]], [3]), [2, 3]),
    "an only input": (rows("i3", "nope", signature="similar_items"), [2, 100]),
    "an only column": ({"signature_name": "similar_items", "inputs": ["i3"]}, [1, 100]),
    "NaN": (item(price=NAN), [1, None]),
    "an integer": (item(title="Ünï 日本", genres=["genre1"], brand="b", price=9), [1, None]),
    "Infinity": (item(title={"b64": "//6A"}, genres=["genre1"], price=INFINITY), [1, None]),
}

REFUSED = {
    "unequal widths": (rows(user(history=["i1"]), user("u2", ["i1", "i2"])), "`history`"),
    "numbers as ids": (rows(user(42, [1])), "is not a string"),
    "a missing key": (rows({"user_id": "u1"}), "`history`"),
    "a key too many": (rows(user(other="x")), "'other'"),
    "a missing column": (columns(user_id=["u1"]), "`history`"),
    "columns with no batch": (columns(user_id="u1", history=["i3"]), "must have shape"),
    "more users": (columns(user_id=["u1", "u2"], history=[["i3"]]), "`user_id` has 2"),
    "more histories": (columns(user_id=["u1"], history=[["i3"], ["i4"]]), "`history` has 2"),
    "text for a list": (rows(user(history="i3")), "`history`"),
    "a list for text": (rows(user(["u1"])), "`user_id`"),
    "a k of 3.0": (filtered(wish(k=3.0)), "`k`"),
    "a k of true": (filtered(wish(k=True)), "`k`"),
    "a large k": (filtered(wish(k=10_001)), "`k` must be from 0 to 10,000."),
    "a k beyond int32": (filtered(wish(k=2**31)), "`k`"),
    "a list for k": (filtered(wish(k=[3])), "`k`"),
    "text for filters": (filtered(wish(exclude="i1", require="genres=genre1")), "must have shape"),
    "a k with no batch": (filtered_columns(["u1"], [["i3"]], 3), "`k`"),
    "no such column": (filtered(wish(require=["colour=red"])), "`colour=red`"),
    "null": (item(price=None), "`price`"),
    "NaN as text": (item(price="NaN"), "`price`"),
    "bad base64": (rows(user({"b64": "?"})), "`user_id`"),
    "half a character": (rows(user("\ud800")), "`user_id`"),
    "no such signature": (rows(user(), signature="other"), "'other'"),
    "a user's past": (rows("u1", signature=PAST), "no signature"),
    "no rows": (rows(), "`instances`"),
    "empty columns": ({"signature_name": "similar_items", "inputs": []}, "no rows"),
    "both forms": (rows(user()) | columns(), "not both"),
    "mixed rows": (rows("i3", {"item_id": "i3"}, signature="similar_items"), "mixes"),
    "too many rows": (rows(*[user()] * (MAX_ROWS + 1)), "the limit is 2,000"),
    "too large an answer": (filtered(*[wish(k=10_000)] * 201), "`k`"),
    "no JSON": ("{", "not JSON"),
    "no object": ("[]", "JSON object"),
    "countless lists": (f'{{"instances": [{"[]," * MAX_VALUES}[]]}}', "brackets"),
    "endless nesting": ("[" * 100_000, "not JSON"),
}


@pytest.mark.parametrize("case", TAKEN)
def test_it_takes_what_serving_takes(ports, ask, case):
    body, (count, width) = TAKEN[case]
    status, answer = ask(ports.rest, body)
    assert status == 200, answer
    (key,) = answer
    assert key == ("predictions" if "instances" in body else "outputs")
    if width is None:  # An only output goes without its name.
        assert len(answer[key]) == count and np.isfinite(answer[key]).all()
    for name in ("item_ids", "scores") if width is not None else ():
        lists = answer[key][name] if key == "outputs" else [row[name] for row in answer[key]]
        assert np.shape(lists) == (count, width)


@pytest.mark.parametrize("case", REFUSED)
def test_it_refuses_what_serving_refuses_and_says_why(ports, ask, case):
    body, reason = REFUSED[case]
    status, answer = ask(ports.rest, body)
    assert status == 400 and reason in answer["error"] and len(answer["error"]) < 300, answer


def test_both_forms_give_the_models_own_answer(ports, ask, bare):
    request = {"user_id": ["u1", ""], "history": [["i3", "i7"], ["", "i9"]]}
    expected = bare.call("serving_default", request)
    by_column = ask(ports.rest, columns(**request))[1]["outputs"]
    by_row = ask(ports.rest, rows(*map(user, *request.values())))[1]["predictions"]
    assert [row["item_ids"] for row in by_row] == by_column["item_ids"]
    assert by_column["item_ids"] == expected["item_ids"].astype(str).tolist()
    np.testing.assert_allclose([row["scores"] for row in by_row], expected["scores"], 1e-4, 1e-4)


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.fixed_dictionaries({"b64": inner}),
    max_leaves=4,
)


@given(name=st.sampled_from(list(wish())), value=VALUES)
def test_any_value_is_answered_or_refused_as_the_callers_mistake(ports, ask, name, value):
    assert ask(ports.rest, filtered(wish() | {name: value}))[0] in (200, 400)


def test_status_and_metadata(ports, ask):
    state = {"version": "1", "state": "AVAILABLE"}
    state["status"] = {"error_code": "OK", "error_message": ""}
    for path in ("/v1/models/towerline", "/v1/models/towerline/versions/1"):
        assert ask(ports.rest, path=path) == (200, {"model_version_status": [state]})
        assert ask(ports.rest, rows(user()), f"{path}:predict")[0] == 200
        described = ask(ports.rest, path=f"{path}/metadata")[1]
        assert described["model_spec"] == {
            "name": "towerline",
            "signature_name": "",
            "version": "1",
        }
        signatures = described["metadata"]["signature_def"]["signature_def"]
        assert signatures["serving_default"]["inputs"]["history"]["dtype"] == "DT_STRING"


@pytest.mark.parametrize(
    ("path", "status"),
    [("other", 404), ("towerline/versions/2", 404), ("towerline/labels/a", 400), ("a/b/c", 400)],
)
def test_what_is_not_served(ports, ask, path, status):
    assert ask(ports.rest, path=f"/v1/models/{path}")[0] == status
    assert ask(ports.rest, rows(user()), f"/v1/models/{path}:predict")[0] == status


def test_an_oversized_body_is_refused_before_it_is_sent(ports):
    connection = HTTPConnection("127.0.0.1", ports.rest, timeout=60)
    connection.putrequest("POST", "/v1/models/towerline:predict")
    connection.putheader("Content-Length", MAX_BYTES + 1)
    connection.endheaders()
    response = connection.getresponse()
    assert response.status == 413 and str(MAX_BYTES) in json.load(response)["error"]
    connection.close()


def test_an_oversized_body_of_unstated_length_is_refused(ports, ask):
    assert ask(ports.rest, iter([b" " * MAX_BYTES, b"{}"]))[0] == 413


def test_a_body_that_unpacks_to_too_much_is_refused(ports, ask):
    packed = gzip.compress(b" " * MAX_BYTES + b"{}", 1)
    assert ask(ports.rest, packed, headers={"Content-Encoding": "gzip"})[0] == 413


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Length: 100\r\n\r\n{",
        b"Transfer-Encoding: chunked\r\n\r\n9\r\n{",
        b"Content-Encoding: gzip\r\nContent-Length: 4\r\n\r\nnone",
        b"no header\r\n\r\n",
    ],
)
def test_a_client_that_hangs_up_or_garbles_logs_nothing(ports, ask, caplog, rest):
    with socket.create_connection(("127.0.0.1", ports.rest)) as client:
        client.sendall(b"POST /v1/models/towerline:predict HTTP/1.1\r\nHost: localhost\r\n" + rest)
        assert ask(ports.rest)[0] == 200  # By now the server has read that much.
    assert ask(ports.rest)[0] == 200
    assert caplog.records == []


def test_a_fault_of_the_server_is_still_logged(ports, caplog, monkeypatch):
    monkeypatch.setattr("towerline.serve.json_tensors.predict", lambda *_: 1 / 0)
    with closing(HTTPConnection("127.0.0.1", ports.rest, timeout=60)) as connection:
        connection.request("POST", "/v1/models/towerline:predict", "{}")
        assert connection.getresponse().status == 500
    assert "ZeroDivisionError" in caplog.text


def test_on_loopback_it_answers_to_no_domain_name(ports, ask):
    assert ask(ports.rest, headers={"Host": "shop.example:8501"})[0] == 403
    assert ask(ports.rest, headers={"Host": "localhost:8501"})[0] == 200
