import pytest
from hypothesis import given
from hypothesis import strategies as st

from apex_refinery.common.errors import Unreadable
from apex_refinery.common.text import decode, decode_file, decode_output


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@given(text=st.text().filter(lambda text: not text.startswith("\0")))
def test_a_marked_file_is_read_and_written_back_in_its_own_encoding(encoding, text):
    data = f"\ufeff{text}".encode(encoding)
    file = decode_file(data)
    assert (file.text, file.encoding, file.encode(text)) == (text, encoding, data)
    assert decode_output(data) == text
    assert decode(data) == text.replace("\r\n", "\n")


def test_a_file_without_a_mark_gains_none():
    assert decode_file("é\r\n".encode()).encode("è\r\n") == "è\r\n".encode()


def test_a_bad_byte_is_an_error_in_a_file_and_is_replaced_in_output():
    with pytest.raises(Unreadable, match=r"line 2: it is not UTF-8 text \(byte 0xe9\)"):
        decode(b"\xef\xbb\xbfa\ncaf\xe9")
    assert decode_output(b"a\r\ncaf\xe9") == "a\r\ncaf\ufffd"


@pytest.mark.parametrize("encoding", ["utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("errors", ["strict", "replace"])
def test_utf_32_is_refused_by_name(encoding, errors):
    with pytest.raises(Unreadable, match="it is UTF-32 text"):
        decode("\ufeffname: a\n".encode(encoding), errors)
