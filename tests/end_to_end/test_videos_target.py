"""The workflow's target `videos`."""

import os
import subprocess

import pytest
from skimage import data

from tests.support.media import write_video
from tests.support.project import ROOT, Checkout, create_environment

CONFIG = {
    "videos": {
        "folder": "my videos",
        "formats": ["csv", "dlc.csv"],
        "subjects": 1,
        "frames": [1, None],
        "roi": [8, 0, 112, 128],
    }
}
UNSAFE_NAME = "day 2/it's $(a),{b}=c.mp4"


def add_video(checkout, name):
    path = checkout.path / "my videos" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_video(path, range(3), lambda tick: data.astronaut()[::4, ::4])


def find_tables(checkout):
    return sorted((checkout.path / "results/videos").rglob("*.dlc.csv"))


def count_table_lines(checkout):
    return [len(path.read_text().splitlines()) for path in find_tables(checkout)]


@pytest.mark.slow
def test_each_video_is_a_job_and_a_rerun_does_only_what_is_missing(tmp_path):
    checkout = Checkout.create(tmp_path)
    assert "needs the setting `videos.folder`" in checkout.try_run("videos").stdout

    first_video = add_video(checkout, "a.mp4")
    truncated_video = first_video.with_name("b.mp4")
    truncated_video.write_bytes(first_video.read_bytes()[:500])
    result = checkout.try_run("videos", config=CONFIG, cores=1)
    assert result.returncode == 1
    failed_paths = (tmp_path / "results/logs/videos.log").read_text().splitlines()
    assert sorted(map(os.path.basename, failed_paths)) == [
        "b.mp4.csv",
        "b.mp4.dlc.csv",
        "b.mp4.qc.html",
    ]
    assert all(path in result.stdout for path in failed_paths)
    (first_table,) = find_tables(checkout)
    assert first_table.name == "a.mp4.dlc.csv"
    assert "of 2 frames flagged" in first_table.with_name("a.mp4.qc.html").read_text()

    modification_time = first_table.stat().st_mtime_ns
    truncated_video.unlink()
    add_video(checkout, UNSAFE_NAME)
    checkout.run("videos", config=CONFIG)
    assert first_table.stat().st_mtime_ns == modification_time
    assert count_table_lines(checkout) == [6, 6]
    assert UNSAFE_NAME in next(tmp_path.glob("results/videos/day_2/*[0-9a-f].csv")).read_text()

    changes = [{}, {"smooth": True}, {"model": "upper-body"}, {"frames": [0, 2]}, {"roi": None}]
    runs = [(["videos"], {"videos": CONFIG["videos"] | change}) for change in changes]
    job_counts = checkout.count_planned_jobs_batch(runs)
    assert [counts.get("predict_video") for counts in job_counts] == [None, 2, 2, 2, 2]

    corrected = first_table.read_text().replace("\n0,", "\n0,1")
    first_table.write_text(corrected)
    os.utime(first_video, (1e9, 1e9))
    assert "or changed since" in checkout.try_run("videos", config=CONFIG).stdout
    assert first_table.read_text() == corrected


@pytest.mark.slow
@pytest.mark.skipif(
    not os.environ.get("LCAPOSE_SLURM"), reason="opt in with LCAPOSE_SLURM=1, as root"
)
def test_jobs_run_on_a_real_slurm(tmp_path):
    checkout = Checkout.create(tmp_path)
    for name in ("a.mp4", UNSAFE_NAME):
        add_video(checkout, name)
    options = ["--profile=profiles/slurm", "--slurm-init-seconds-before-status-checks=2"]
    command = checkout.build_command(*options, "--", "videos", config=CONFIG)
    subprocess.run(
        [ROOT / "scripts/with-slurm.sh", *command],
        cwd=tmp_path,
        env=create_environment(),
        check=True,
    )
    assert count_table_lines(checkout) == [6, 6]
