import pytest
import yaml

from lcapose import InputError
from lcapose.io.yaml_editing import add_mapping_entries

ENTRIES = {"/vidéos/a #1: b.mp4": {"crop": "0, 4, 0, 3"}, f"/{'long/' * 40}a.mp4": {"crop": "1"}}
TEXTS = {
    "block": "# é\nsets:  # a\n    x.mp4:\n        crop: 1  # b\n\n# c\nparts:\n- no\n",
    "long-key": "sets:\n  ? x.mp4\n  : crop: 1\nparts: [a]",
    "null-entry": "parts: []\nsets:\n  x.mp4:",
    "empty": "sets:  # a\nparts: []\n",
    "null": "sets: null  # a\nparts: []\n",
    "empty-flow": "sets: {}  # a\nparts: []\n",
    "flow": "sets: {x.mp4: {crop: '1'}}  # a\nparts: []\n",
    "missing": "---\nparts:\n- a  # b\n...\n",
}


@pytest.mark.parametrize("name", TEXTS)
def test_entries_are_added_and_comments_are_kept(tmp_path, name):
    path = tmp_path / "config.yaml"
    path.write_text(TEXTS[name], "utf-8")
    text = add_mapping_entries(path, "sets", ENTRIES).decode()
    original = yaml.safe_load(TEXTS[name])
    assert yaml.safe_load(text) == original | {"sets": (original.get("sets") or {}) | ENTRIES}
    for line in TEXTS[name].splitlines():
        assert (line.partition("#")[2] if line.startswith("sets") else line) in text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edit_only_inserts_lines(tmp_path, encoding, newline):
    path = tmp_path / "config.yaml"
    path.write_text(TEXTS["block"], encoding, newline=newline)
    expected = TEXTS["block"].replace("# b\n", "# b\n    y.mp4:\n      crop: 0, 4\n")
    content = add_mapping_entries(path, "sets", {"y.mp4": {"crop": "0, 4"}})
    assert content == expected.replace("\n", newline).encode(encoding)


@pytest.mark.parametrize("text", ["sets:\n- x.mp4\n", "sets: x.mp4\n", "{sets: null}"])
def test_other_layouts_are_rejected(tmp_path, text):
    path = tmp_path / "config.yaml"
    path.write_text(text)
    with pytest.raises(InputError, match="write `sets` as indented"):
        add_mapping_entries(path, "sets", ENTRIES)
