import pytest

from lcapose import InputError
from lcapose.io.text_files import read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32"])
@pytest.mark.parametrize("text", ["“öra” – 5 €\nline 2\n", "\n"])
def test_supported_encodings_give_the_same_text(tmp_path, encoding, text):
    path = tmp_path / "file.txt"
    path.write_text(text, encoding, newline="\r\n")
    assert read_text(path) == text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_empty_file_is_read_without_a_warning(tmp_path, caplog, encoding):
    path = tmp_path / "file.txt"
    path.write_bytes("".encode(encoding))
    assert read_text(path) == ""
    assert not caplog.records


@pytest.mark.parametrize(
    "content", [b"PK\x03\x04\x00\x00\xff\xfe", "しっぽ、はな、みみ".encode("shift_jis")]
)
def test_binary_data_and_other_encodings_are_rejected(tmp_path, content):
    path = tmp_path / "file.txt"
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"file\.txt: not text in UTF-8"):
        read_text(path)
