import pytest

from controlplane.model.regexes.samples import finds, fixed_start, sample


@pytest.mark.parametrize(
    ("pattern", "start", "text"),
    [
        (r"^/users/\d+/bill$", "/users/", "/users/1/bill"),
        (r"/v1\.0/[^/]{2}", "/v1.0/", "/v1.0/xx"),
        ("/ab?", "/a", "/a"),
        ("/(one|two)/.*", "/", "/one/"),
        ("/a|/b", "", "/a"),
        ("(?i)/admin", "", "/admin"),
    ],
)
def test_what_a_regex_starts_with_and_a_text_that_it_matches(pattern, start, text):
    assert (fixed_start(pattern), sample(pattern)) == (start, text)
    assert finds(pattern, text)


def test_a_sample_stays_short():
    assert len(sample("((a{1000}){1000}){1000}")) <= 256


def test_a_regex_that_only_pcre_runs_has_no_answer():
    assert finds("/(?!a)", "/b") is None
