"""Measure throughput by thread count, and check that the poses do not depend on it.

    python benchmarks/cores.py dance.mp4

The video is decoded first. Some of its frames also serve as still images.
"""

import argparse
import hashlib
import time

import cv2
import numpy as np

from lcapose import PoseEstimator
from lcapose.runtime.parallel import count_usable_cores


def decode_video(path: str, max_frames: int) -> tuple[list[np.ndarray], float]:
    """Return the first RGB frames of the video at `path`, and its frame rate."""
    capture = cv2.VideoCapture(path)
    frames = []
    while len(frames) < max_frames and (pixels := capture.read()[1]) is not None:
        frames.append(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
    return frames, capture.get(cv2.CAP_PROP_FPS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--model", default="people")
    parser.add_argument("--frames", type=int, default=450, help="maximum number of frames")
    arguments = parser.parse_args()
    frames, fps = decode_video(arguments.video, arguments.frames)
    methods = {
        "predict_video": lambda estimator: estimator.predict_video(frames, fps=fps),
        "predict_many": lambda estimator: estimator.predict_many(frames[::3]),
        "predict": lambda estimator: map(estimator.predict, frames[::15]),
    }
    for exponent in range(count_usable_cores().bit_length()):
        threads = 2**exponent
        estimator = PoseEstimator.load(arguments.model, threads=threads)
        estimator.predict(frames[0])  # warm-up
        for name, predict in methods.items():
            start = time.perf_counter()
            predictions = list(predict(estimator))
            rate = len(predictions) / (time.perf_counter() - start)
            joints = (person.joints.tobytes() for people in predictions for person in people)
            digest = hashlib.sha256(b"".join(joints)).hexdigest()[:8]
            print(f"{threads} threads, {name}: {rate:.1f} per second; poses {digest}", flush=True)


if __name__ == "__main__":
    main()
