from itertools import product

from controlplane.proxies.kong.render.pieces import Pieces


def test_every_slice_is_that_of_the_joined_bytes():
    pieces, whole = Pieces((b"", b"ab", b"", b"c", b"defg", b"")), b"abcdefg"
    assert (bytes(pieces), len(pieces)) == (whole, len(whole))
    for start, stop in product([None, *range(-2, 10)], repeat=2):
        assert pieces[start:stop] == whole[start:stop]
