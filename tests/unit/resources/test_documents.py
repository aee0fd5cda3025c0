import tracemalloc

import pytest
import yaml

from controlplane.resources.documents import Malformed, load_documents


@pytest.mark.parametrize(
    "text",
    [
        "a: [1, 0x1f, -2.5, yes, ~, '3', !!str 4, !!float 5, !!int '6', !!binary aGk=, {}, [], '']",
        "a: &x {b: [&y c, *y]}\nd: *x",
        "a: &x {b: 1, c: 1}\nd: &y {b: 2, e: 2}\nf: {c: 3, <<: [*x, *y]}\ng: {<<: *x, '<<': 1}",
        "a: |\n  text\nb:\n- - c\n- d:\n---\n---\nplain",
    ],
)
def test_yaml_is_read_as_pyyaml_reads_it(text):
    assert load_documents(text.encode()) == list(yaml.safe_load_all(text))


@pytest.mark.parametrize("tag", ["int", "float", "bool", "set", "omap", "map", "python/name:os.getcwd"])
@pytest.mark.parametrize("value", ['""', '"-"', "MARKER", "[MARKER]"])
def test_a_value_that_does_not_fit_its_tag_is_placed_and_not_quoted(tag, value):
    with pytest.raises(Malformed, match="at line 2") as caught:
        load_documents(f"a: b\nc: !!{tag} {value}".encode())
    assert "MARKER" not in str(caught.value)


def test_what_json_cannot_hold_is_text_or_a_float():
    text = b"{1: 2026-01-01, b: !!timestamp x, c: 12:30, d: 0xffffffffffffffffff, e: 1e3}"
    assert load_documents(text) == [{"1": "2026-01-01", "b": "x", "c": "12:30", "d": 2.0**72, "e": 1000.0}]


def test_an_anchor_ends_with_its_document():
    with pytest.raises(Malformed, match="no complete anchor"):
        load_documents(b"a: &x 1\n---\nb: *x")


def test_a_long_list_takes_little_more_memory_than_its_values():
    items = 20_000
    text = b"a: [" + b"1," * items + b"]"
    tracemalloc.start()
    try:
        assert len(load_documents(text)[0]["a"]) == items
        assert tracemalloc.get_traced_memory()[1] < 50 * items
    finally:
        tracemalloc.stop()
