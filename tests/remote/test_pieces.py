from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from utils.shaping import pieces


@given(st.text("a\r\né😀"), st.binary(), st.sampled_from(["utf-8", "utf-16-le"]))
def test_work_in_pieces_gives_what_one_call_would(text, noise, encoding):
    content = text.encode(encoding) + noise
    with patch.object(pieces, "_STEP", 3):
        assert pieces.joined(pieces.slices(text)) == text
        assert pieces.as_lines_of_utf8(text) == text.replace("\r\n", "\n").encode()
        assert pieces.decoded(content, encoding, "replace") == content.decode(encoding, "replace")
