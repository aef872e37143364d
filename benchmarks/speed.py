"""Time the `hog` engine and MediaPipe alternately on the same decoded images, and profile it.

    python -m venv /tmp/mediapipe && /tmp/mediapipe/bin/pip install mediapipe==0.10.21
    python benchmarks/speed.py --mediapipe /tmp/mediapipe/bin/python

It reads $LCAPOSE_DATA and $LCAPOSE_REFERENCE. Run it on an idle machine.
"""

import argparse
import cProfile
import pkgutil
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np
from common import get_directory
from timing import MediaPipeTimer, start_mediapipe, time_call, time_command

from lcapose import PoseEstimator
from lcapose.datasets.fashionista import read_fashionista
from lcapose.datasets.published import read_buffy
from lcapose.engines.hog.mixture.matlab_weights import read_matlab_weights
from lcapose.engines.hog.mixture.search import EXHAUSTIVE_LEVELS, SearchParameters, search_pyramid
from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.io.images import read_image
from lcapose.runtime.parallel import count_usable_cores

PREDICT_COMMAND = ["predict", "--model=upper-body"]
BATCH_SIZE = 25  # images that one program processes before the other runs
VIDEO_REPEAT_COUNT = 4

HOG = "lcapose.engines.hog"
PROFILED_FUNCTIONS = {
    "search": f"{HOG}.mixture.search._search_level",
    "local search": f"{HOG}.mixture.local_search.search_locally",
    "candidates": f"{HOG}.mixture.candidates.propose_candidates",
    "descriptors": f"{HOG}.clothing.features.compute_descriptors",
    "potentials": f"{HOG}.clothing.model.FactorGraph.compute_potentials",
    "inference": f"{HOG}.clothing.inference.infer_assignment",
    "adjustment": f"{HOG}.adjustment.fitted.Adjuster.run_steps",
}


def compare_with_mediapipe(
    name: str, predict: Callable, images: list[np.ndarray], time_mediapipe: MediaPipeTimer
) -> float:
    """Print the median times of `predict` and MediaPipe, and return the former's mean seconds."""
    predict(images[0])  # warm-up
    time_mediapipe(images[0])
    lcapose_seconds = []
    mediapipe_seconds = []
    for start in range(0, len(images), BATCH_SIZE):
        batch = images[start : start + BATCH_SIZE]
        lcapose_seconds += [time_call(predict, pixels) for pixels in batch]
        mediapipe_seconds += [time_mediapipe(pixels) for pixels in batch]
    lcapose_ms = 1e3 * np.median(lcapose_seconds)
    mediapipe_ms = 1e3 * np.median(mediapipe_seconds)
    ratio = lcapose_ms / mediapipe_ms
    print(f"{name}: median {lcapose_ms:.1f} ms, MediaPipe {mediapipe_ms:.1f} ms, ratio {ratio:.2f}")
    return float(np.mean(lcapose_seconds))


def profile_stages(model: str, images: list[np.ndarray]) -> None:
    """Print each stage's mean time per image, on one thread."""
    estimator = PoseEstimator.load(model, threads=1)
    profiler = cProfile.Profile()
    people_count = sum(len(profiler.runcall(estimator.predict, pixels)) for pixels in images)
    seconds_by_code = {entry.code: entry.totaltime for entry in profiler.getstats()}
    stages = []
    for stage, name in PROFILED_FUNCTIONS.items():
        seconds = seconds_by_code[pkgutil.resolve_name(name).__code__]
        stages.append(f"{stage} {1e3 * seconds / len(images):.1f}")
    print(
        f"  {people_count / len(images):.1f} people per image; mean ms on one thread:",
        ", ".join(stages),
    )


def create_exhaustive_search() -> Callable[[np.ndarray], object]:
    """Return a function that runs the reference implementation's search with its Buffy weights."""
    mixture = read_matlab_weights(get_directory("LCAPOSE_REFERENCE") / "BUFFY_model_v1.3.mat")

    def search_image(pixels: np.ndarray) -> object:
        unscaled_size_fraction = mixture.subject_size * mixture.cell_size / min(pixels.shape[:2])
        parameters = SearchParameters(unscaled_size_fraction, EXHAUSTIVE_LEVELS)
        image = ImagePyramid(pixels)
        return search_pyramid(mixture, image, parameters, -1, count_usable_cores())

    return search_image


def upscale_to_12_megapixels(frame: np.ndarray) -> np.ndarray:
    """Return the left part of a Buffy frame at 4000x3000 pixels."""
    return cv2.resize(frame[:, :540], (4000, 3000), interpolation=cv2.INTER_CUBIC)


def benchmark_images(
    name: str, images: Iterable[np.ndarray], smallest: float | None = None
) -> None:
    """Print the median time of `upper-body` on `images`, and its mean number of detections."""
    estimator = PoseEstimator.load("upper-body", smallest=smallest)
    seconds = []
    people_counts = []
    for pixels in images:
        start = time.perf_counter()
        people_counts.append(len(estimator.predict(pixels)))
        seconds.append(time.perf_counter() - start)
    print(f"{name}: median {1e3 * np.median(seconds):.1f} ms, {np.mean(people_counts):.1f} people")


def benchmark_image_sizes(frames: list[np.ndarray]) -> None:
    """Time very small, very large and crowded images, which are made from Buffy's `frames`."""
    thumbnails = [cv2.resize(frame, (200, 112)) for frame in frames[::10]]
    benchmark_images("200-pixel thumbnails", thumbnails)
    benchmark_images("12 megapixels", map(upscale_to_12_megapixels, frames[::10]))
    rows = [
        np.hstack([frames[(5 * row + 40 * column) % len(frames)] for column in range(6)])
        for row in range(6)
    ]
    crowds = [np.vstack(rows)] * min(len(frames) - 1, 3)
    benchmark_images("36 tiled frames, smallest 0.05", crowds, smallest=0.05)


def benchmark_commands(
    paths: list[Path], frames: list[np.ndarray], api_seconds: float, scratch_directory: Path
) -> None:
    """Time whole commands. `api_seconds` is the API's mean time for one of `frames`."""
    large_path = scratch_directory / "large.jpg"
    cv2.imwrite(str(large_path), upscale_to_12_megapixels(frames[0])[..., ::-1])
    video_path = scratch_directory / "video.mp4"
    writer = cv2.VideoWriter(str(video_path), cv2.VideoWriter.fourcc(*"mp4v"), 25, (720, 405))
    for pixels in frames * VIDEO_REPEAT_COUNT:
        writer.write(pixels[..., ::-1].copy())
    writer.release()
    for name, arguments, frame_count in [
        ("--help", ["--help"], None),
        ("one image", [*PREDICT_COMMAND, paths[0]], None),
        ("12 megapixels", [*PREDICT_COMMAND, large_path], None),
        ("files", [*PREDICT_COMMAND, *paths], len(paths)),
        ("video", [*PREDICT_COMMAND, video_path], VIDEO_REPEAT_COUNT * len(frames)),
    ]:
        usage = time_command(*arguments)
        line = f"command, {name}: {usage.seconds:.2f} s, {usage.peak_megabytes:.0f} MB"
        if frame_count:
            line += f", {api_seconds * frame_count / usage.seconds:.0%} of the API's rate"
        print(line)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mediapipe", required=True, help="a Python interpreter with MediaPipe")
    parser.add_argument("--images", type=int, help="images per data set; skips the cold start")
    arguments = parser.parse_args()
    data_directory = get_directory()
    buffy_images = read_buffy(data_directory).test[: arguments.images]
    buffy_paths = [data_directory / image.file for image in buffy_images]
    buffy = [read_image(path) for path in buffy_paths]
    fashionista_images = read_fashionista(data_directory).test[: arguments.images]
    fashionista = [read_image(data_directory / image.file) for image in fashionista_images]

    with start_mediapipe(arguments.mediapipe) as timer:
        predict = PoseEstimator.load("upper-body").predict
        api_seconds = compare_with_mediapipe("upper-body, Buffy", predict, buffy, timer)
        profile_stages("upper-body", buffy)
        predict = PoseEstimator.load("full-body").predict
        compare_with_mediapipe("full-body, Fashionista", predict, fashionista, timer)
        profile_stages("full-body", fashionista[:100])
        name = "exhaustive search, released weights, Buffy"
        compare_with_mediapipe(name, create_exhaustive_search(), buffy, timer)
    benchmark_image_sizes(buffy)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_commands(buffy_paths, buffy, api_seconds, Path(directory))
        if not arguments.images:
            cache_directory = f"{directory}/empty-cache"
            usage = time_command(*PREDICT_COMMAND, buffy_paths[0], NUMBA_CACHE_DIR=cache_directory)
            print(f"command, with an empty kernel cache: {usage.seconds:.1f} s")


if __name__ == "__main__":
    main()
