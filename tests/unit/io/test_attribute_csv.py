from pathlib import Path

import pytest

from lcapose import InputError
from lcapose.io.attribute_csv import read_attribute_csv

IMAGE_PATHS = [Path("a/007.jpg"), Path("a/Zoë.JPG"), Path("a/x.png"), Path("b/x.png")]
NUMBERED_PATHS = [Path(f"{number}.jpg") for number in (1, 2, 3)]
CONTENT = "file,hat,Größe\n007.jpg,cap,1\nZoë.JPG,cap,\nb/x.png,top hat,2\n"
LABELS = {
    IMAGE_PATHS[0]: {"hat": "cap", "Größe": "1"},
    IMAGE_PATHS[1]: {"hat": "cap"},
    IMAGE_PATHS[3]: {"hat": "top hat", "Größe": "2"},
}


def read_content(tmp_path, content, image_paths=IMAGE_PATHS):
    path = tmp_path / "labels.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_attribute_csv(path, image_paths)


@pytest.mark.parametrize(
    "content",
    [
        CONTENT,
        CONTENT.encode("utf-8-sig"),
        CONTENT.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CONTENT.replace(",", "\t").encode("utf-16"),
        CONTENT.replace("\n", "\r"),
        CONTENT.removeprefix("file"),
        f"sep=,\nMy wardrobe,,\nExported by,Ann\n,,\n{CONTENT},,\n",
        'hat,Größe,photo\n" cap ",1.0,7\nCap,n/a,zoe\u0308\ntop hat,2,C:\\b\\x.png\ncap,,7\n',
    ],
)
def test_formatting_does_not_change_the_labels(tmp_path, content):
    assert read_content(tmp_path, content) == (["hat", "Größe"], LABELS, [])


@pytest.mark.parametrize("label", ["✓", "尾巴"])
def test_utf8_labels_are_preserved(tmp_path, label):
    table = read_content(tmp_path, f"file,hat\n007.jpg,{label}\n")
    assert table.labels == {IMAGE_PATHS[0]: {"hat": label}}


@pytest.mark.parametrize(
    "content",
    [
        "id,photo,top\n1,3.jpg,long\n2,2.jpg,none\n3,1.jpg,short\n",
        "id,Bild,top\n1,3.jpg,long\n2,9.jpg,none\n3,1.jpg,short\n",
        "id,image,top\n1,3,long\n2,2,none\n3,1,short\n",
        ",file name,top\n1,3,long\n2,1,short\n",
    ],
)
def test_row_numbers_are_not_file_names(tmp_path, content):
    labels = read_content(tmp_path, content, NUMBERED_PATHS).labels
    assert labels[Path("1.jpg")]["top"] == "short"
    assert labels[Path("3.jpg")]["top"] == "long"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,Bild,top\n1,3,long\n2,2,none\n3,1,short\n", "columns 1 and 2 could both name"),
        ("id,Bild,top\n1,a.jpg,long\n2,b.jpg,short\n", "no column names any of the images"),
    ],
)
def test_row_numbers_are_not_guessed_to_be_file_names(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content, NUMBERED_PATHS)


def test_row_without_an_image_is_reported(tmp_path):
    (message,) = read_content(tmp_path, CONTENT + "missing.jpg,cap,1\n").unmatched_rows
    assert message.endswith("line 5: 'missing.jpg' matches none of the images")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CONTENT + "x.png,cap,1\n", "line 5: 'x.png' could be a/x.png or b/x.png"),
        (CONTENT + "007.jpg,beret,1\n", "line 5: '007.jpg' has different labels in line 2"),
        (CONTENT.partition("\n")[2], "needs a header"),
        (CONTENT.replace("Größe", "HAT"), "two columns have the same name"),
        ("file,hat\nmissing.jpg,cap\n", "no column names any of the images"),
        (b"PK\x03\x04\x00\x00", "not text"),
    ],
)
def test_invalid_or_ambiguous_content_is_rejected(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, content)
