"""Time the `network` engine and MediaPipe alternately on the same decoded frames, and profile it.

    python benchmarks/network_speed.py --mediapipe PYTHON --video dance.mp4 --lab MODEL VIDEO

speed.py shows how to install MediaPipe. This reads $LCAPOSE_DATA. Run it on an idle machine.
"""

import argparse
import pkgutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
from common import get_directory
from timing import MediaPipeTimer, start_mediapipe, time_call, time_command

from lcapose import PoseEstimator
from lcapose.datasets.fashionista import read_fashionista
from lcapose.io.frames import estimate_frame_count, read_frames
from lcapose.io.images import read_image

MAX_VIDEO_FRAMES = 450
MAX_API_IMAGES = 100
CROWD_LAYOUTS = [
    (1, 1),
    (5, 1),
    (5, 2),
    (10, 2),
    (20, 1),
]  # columns and rows; the last is a panorama
PREDICT_POSES = ["predict", "--no-attributes"]

# For each stage, the functions whose CPU time counts, named where their callers look them up.
NETWORK = "lcapose.engines.network"
PROFILED_FUNCTIONS = {
    "detection": [
        f"{NETWORK}.detection._search_window",
        f"{NETWORK}.trunk.engine.propose_boxes",
        f"{NETWORK}.compact.detection.PersonDetector.propose_boxes",
    ],
    "pose": [
        f"{NETWORK}.detection.predict_keypoints",
        f"{NETWORK}.trunk.keypoints.TrunkPredictor._run_pass",
        f"{NETWORK}.compact.keypoints.KeypointPredictor.predict_pose",
    ],
    "refinement": [
        f"{NETWORK}.engine.refine_keypoints",
        f"{NETWORK}.trunk.keypoints.refine_keypoints",
    ],
    "attributes": [f"{NETWORK}.attributes.region_features.RegionPooler.pool_features"],
    "tracking": ["lcapose.tracking.tracker.Tracker.update"],
    "(networks, included above)": [
        f"{NETWORK}.backbone.Backbone.compute_tokens",
        f"{NETWORK}.compact.onnx_graph.InferenceNetwork.compute_outputs",
    ],
}


def count_items(items: Iterable) -> int:
    """Consume `items`, and return their number."""
    return sum(1 for _ in items)


def profile_stages(predict: Callable[[], Iterable]) -> None:
    """Print each stage's CPU time per result of `predict()`. cProfile would miss worker threads."""
    cpu_seconds = Counter()

    def wrap_with_timer(stage: str, function: Callable) -> Callable:
        def call_with_timer(*arguments: object, **keywords: object) -> object:
            start = time.thread_time()
            result = function(*arguments, **keywords)
            cpu_seconds[stage] += time.thread_time() - start
            return result

        return call_with_timer

    with ExitStack() as patches:
        for stage, names in PROFILED_FUNCTIONS.items():
            for name in names:
                wrapper = wrap_with_timer(stage, pkgutil.resolve_name(name))
                patches.enter_context(mock.patch(name, wrapper))
        start = time.process_time()
        frame_count = count_items(predict())
        cpu_seconds["total"] = time.process_time() - start
    stages = (
        f"{stage} {1e3 * seconds / frame_count:.1f}" for stage, seconds in cpu_seconds.items()
    )
    print("  CPU ms per frame:", ", ".join(stages))


def compare_with_mediapipe(
    name: str,
    predict: Callable[[], Iterable],
    time_mediapipe: Callable[[], float],
    *,
    frame_count: int,
    repeat_count: int,
) -> None:
    """Print the median time per frame of `predict()` and of MediaPipe, run alternately."""
    samples = [(time_call(count_items, predict()), time_mediapipe()) for _ in range(repeat_count)]
    lcapose_ms, mediapipe_ms = 1e3 * np.median(samples, axis=0) / frame_count
    ratio = lcapose_ms / mediapipe_ms
    print(
        f"{name}: {lcapose_ms:.1f} ms, MediaPipe {mediapipe_ms:.1f} ms, ratio {ratio:.2f}",
        flush=True,
    )


def benchmark_api(
    estimator: PoseEstimator,
    images: list[np.ndarray],
    video_path: Path,
    time_mediapipe: MediaPipeTimer,
    repeat_count: int,
) -> None:
    """Compare the three prediction methods with MediaPipe, without decoding."""
    frames = list(islice(read_frames(video_path), MAX_VIDEO_FRAMES))
    video = np.array([frame.read_pixels() for frame in frames])
    count_items(estimator.predict_video(video[:3]))  # warm-up
    time_mediapipe(images[0])
    compare_with_mediapipe(
        "predict_video",
        lambda: estimator.predict_video(video, fps=1 / frames[0].duration),
        lambda: time_mediapipe(video),
        frame_count=len(video),
        repeat_count=repeat_count,
    )
    image_methods = {
        "predict_many": lambda: estimator.predict_many(images),
        "predict": lambda: map(estimator.predict, images),
    }
    for name, predict in image_methods.items():
        compare_with_mediapipe(
            name,
            predict,
            lambda: sum(map(time_mediapipe, images)),
            frame_count=len(images),
            repeat_count=repeat_count,
        )
    people_counts = [len(people) for people in estimator.predict_many(images)]
    print(f"  {np.mean(people_counts):.2f} people per image")
    profile_stages(image_methods["predict_many"])


def benchmark_crowd(
    estimator: PoseEstimator, images: list[np.ndarray], layout: tuple[int, int], repeat_count: int
) -> None:
    """Time one image that is tiled from the centers of `images`, in `layout` columns and rows."""
    columns, rows = layout
    tiles = np.resize([pixels[:, 50:350] for pixels in images[:20]], (rows, columns, 600, 300, 3))
    crowd = np.vstack([np.hstack(row) for row in tiles])
    seconds = min(time_call(estimator.predict, crowd) for _ in range(repeat_count))
    people_count = len(estimator.predict(crowd))
    print(f"{columns}x{rows} tiled images: {1e3 * seconds:.0f} ms, {people_count} people")


def benchmark_command(name: str, arguments: list[object], repeat_count: int) -> float:
    """Print and return the best wall time in seconds of `lcapose` with `arguments`."""
    usage = min(time_command(*arguments) for _ in range(repeat_count))
    print(f"command, {name}: {usage.seconds:.2f} s, {usage.peak_megabytes:.0f} MB", flush=True)
    return usage.seconds


def benchmark_image_commands(
    estimator: PoseEstimator, paths: list[Path], scratch_directory: Path, repeat_count: int
) -> None:
    """Time the command's start-up, and its rate on the images at `paths`."""
    large_path = scratch_directory / "large.jpg"
    cv2.imwrite(str(large_path), cv2.resize(read_image(paths[0])[:533, :, ::-1], (3000, 4000)))
    benchmark_command("--help", ["--help"], repeat_count)
    benchmark_command("one image with attributes", ["predict", paths[0]], repeat_count)
    benchmark_command("one image", [*PREDICT_POSES, paths[0]], repeat_count)
    benchmark_command("12 megapixels", [*PREDICT_POSES, large_path], repeat_count)
    benchmark_command("12 megapixels with attributes", ["predict", large_path], repeat_count)
    api_seconds = time_call(count_items, estimator.predict_many(paths))
    command_seconds = benchmark_command(
        f"{len(paths)} images", [*PREDICT_POSES, *paths], repeat_count
    )
    print(f"  {api_seconds / command_seconds:.0%} of the API's rate")


def benchmark_video(
    name: str, model: str, video_path: Path, scratch_directory: Path, repeat_count: int
) -> None:
    """Time a video file, including decoding, through the API and through the command."""
    estimator = PoseEstimator.load(model, attributes=False)
    frame_count = estimate_frame_count(video_path)
    api_seconds = min(
        time_call(count_items, estimator.predict_video(video_path)) for _ in range(repeat_count)
    )
    arguments = [
        *PREDICT_POSES,
        "--model",
        model,
        video_path,
        "-o",
        scratch_directory / "poses.dlc.csv",
    ]
    command_seconds = benchmark_command(name, arguments, repeat_count)
    print(
        f"  {frame_count / command_seconds:.0f} frames per second, "
        f"{api_seconds / command_seconds:.0%} of the API's {frame_count / api_seconds:.0f}"
    )
    profile_stages(lambda: estimator.predict_video(video_path))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mediapipe", required=True, help="a Python interpreter with MediaPipe")
    parser.add_argument("--video", type=Path, required=True, help="a video of one person")
    parser.add_argument("--lab", nargs=2, metavar=("MODEL", "VIDEO"), help="also time this pair")
    parser.add_argument("--quick", action="store_true", help="smoke test: one image, no repeats")
    arguments = parser.parse_args()
    repeat_count = 1 if arguments.quick else 2
    max_count = 1 if arguments.quick else None
    estimator = PoseEstimator.load(attributes=False)
    data_directory = get_directory()
    test_images = read_fashionista(data_directory).test[:max_count]
    paths = [data_directory / image.file for image in test_images]
    images = [read_image(path) for path in paths[:MAX_API_IMAGES]]

    with start_mediapipe(arguments.mediapipe) as time_mediapipe:
        for label, variant in (
            ("poses alone", estimator),
            ("with attributes", PoseEstimator.load()),
        ):
            print(f"{label}:")
            benchmark_api(variant, images, arguments.video, time_mediapipe, repeat_count)
    for layout in CROWD_LAYOUTS[:max_count]:
        benchmark_crowd(estimator, images, layout, repeat_count)
    with tempfile.TemporaryDirectory() as directory:
        scratch_directory = Path(directory)
        benchmark_image_commands(estimator, paths, scratch_directory, repeat_count)
        benchmark_video("video", "people", arguments.video, scratch_directory, repeat_count)
        if arguments.lab:
            model, video = arguments.lab
            benchmark_video("lab video", model, Path(video), scratch_directory, repeat_count)


if __name__ == "__main__":
    main()
