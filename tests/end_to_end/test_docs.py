"""Check the documentation's links, and run its `sh`, `python` and `yaml` examples in order.

Blocks marked `console` or `py` need more than a test has, such as network access or a cluster.
"""

import re
import subprocess
import sys

import pytest
from PIL import Image
from skimage import data

from tests.support.project import ROOT, TINY_CONFIG, create_environment
from tests.support.synthetic import write_synthetic_coco

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def find_examples(page):
    """Return the (language, code) pairs of the page's executable blocks."""
    return re.findall(r"```(sh|python|yaml)\n(.*?)```", page.read_text(), re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def add_tiny_config(code):
    """Make each workflow command of `code` use the configuration of the tests' small run."""
    option = f"--configfile {TINY_CONFIG}"
    code = re.sub(r"(--cores 8.*?)--configfile", rf"\1{option}", code)
    return re.sub(r"(--cores 8(?!.*--configfile).*)", rf"\1 {option}", code)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_relative_links_resolve(page):
    for file_name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / (file_name or page.name)
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target), target


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(find_examples, PAGES)), ids=lambda page: page.stem)
def test_examples_run(page, hog_run_copy):
    directory = hog_run_copy.path
    Image.fromarray(data.astronaut()).save(directory / "photo.jpg")
    write_synthetic_coco(directory / "my-data", 20)
    for language, code in find_examples(page):
        if language == "yaml":  # its first line is a comment with the file's name
            file_name = code.splitlines()[0].removeprefix("# ")
            (directory / file_name).write_text(code)
            command = [
                "snakemake",
                "--cores=1",
                "--dry-run",
                "--configfile",
                str(TINY_CONFIG),
                file_name,
            ]
        elif language == "python":
            command = [sys.executable, "-c", code]
        else:
            command = ["bash", "-ec", add_tiny_config(code)]
        result = subprocess.run(
            command,
            cwd=directory,
            env=create_environment(),
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr[-2000:]
