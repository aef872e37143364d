"""Time MediaPipe Pose, in MediaPipe's own environment.

For each path of a .npy file on standard input, it prints the processing time in seconds. A
three-dimensional array is an image. A four-dimensional one is a video, which gets a new tracker.
"""

import sys
import time

import mediapipe
import numpy as np

Pose = mediapipe.solutions.pose.Pose


def time_frames(pose: Pose, frames: np.ndarray) -> float:
    """Return the seconds that `pose` takes for `frames`, of shape (count, height, width, 3)."""
    start = time.perf_counter()
    for pixels in frames:
        pose.process(pixels)
    return time.perf_counter() - start


def main() -> None:
    with Pose(static_image_mode=True, model_complexity=1) as image_pose:
        for line in sys.stdin:
            pixels = np.load(line.strip())
            if pixels.ndim == 3:
                seconds = time_frames(image_pose, pixels[None])
            else:
                with Pose(static_image_mode=False, model_complexity=1) as video_pose:
                    time_frames(video_pose, pixels[:1])  # warm-up
                    seconds = time_frames(video_pose, pixels)
            print(seconds, flush=True)


if __name__ == "__main__":
    main()
