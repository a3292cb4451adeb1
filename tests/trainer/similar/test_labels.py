import numpy as np
import pyarrow as pa
import pytest

from configs.errors import UserError
from trainer.records.labels import match, read_judgements

IDS = pa.array(["a", "b", "007", "=c", "'tis", "gone"], pa.large_string())


def read(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    return match(read_judgements(str(tmp_path / "labels.csv")), IDS, np.arange(5))


def test_every_row_is_used_or_set_aside_for_a_reason(tmp_path):
    used = "a,b,1\n'a,'007,yes\na,''=c,0\nb,'tis,FALSE\n"
    repeated = "a,b,1\na,b,0\nb,a,1\nb,a,0\n"
    unusable = "a,b,\nx,a,1\na,7,1\na,a,1\na,gone,1\n"
    labels = read(tmp_path, "seed,item,relevant\n" + used + repeated + unusable)
    assert labels.relevance.toarray()[:2].tolist() == [[0, 1, 1, -1, 0], [0, 0, 0, 0, -1]]
    assert labels.counts.model_dump() == {
        "rows": 13,
        "relevant": 2,
        "irrelevant": 2,
        "seeds": 1,
        "set_aside": {
            "not judged yet": 1,
            "unknown seed": 1,
            "unknown item": 1,
            "item is its own seed": 1,
            "item cannot be recommended": 1,
            "repeated, outvoted or tied": 4,
        },
        "unknown_ids": ["x", "7"],
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed,item,relevant\na,b,maybe\n", "'relevant' of .*labels.csv holds 'maybe'"),
        ("seed,item,relevance\na,b,1\n", "relevant"),
        ("seed,item,relevant\n", "labels.csv"),
    ],
)
def test_unreadable_labels_are_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)
