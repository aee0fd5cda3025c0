import pytest

from controlplane.release.prometheus import reach


@pytest.mark.parametrize(
    ("query", "seconds"),
    [
        ('sum(rate(requests{pod=~"$pods",code=~"5[0-9][0-9]"}[30s])) or vector(0)', 30),
        ("rate(errors[ 1m30s ]) / rate(requests[500ms])", 90),
        ("max_over_time(rate(errors[30s])[2m:10s])", 150),
        ("rate(errors[45] OFFSET 1m) # or [1h]", 105),
        ("errors:rate5m{path=`[9h]`, host='[\\'9h]'}", 0),
    ],
)
def test_the_window_is_read_from_the_query(query, seconds):
    assert reach(query) == seconds
