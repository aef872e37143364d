"""Test whether the frames from `lcapose suggest` train a better model than as many random ones.

    python benchmarks/lab_sets.py DIRECTORY openfield=PATH
    python benchmarks/suggestions.py DIRECTORY/openfield --count 20 --seeds 3

Both sets are selected from the labeled training frames, and scored on the test frames.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import sleap_io
from common import run_lcapose


def select_suggested(paths: list[str], count: int, seed: int, directory: Path) -> list[str]:
    """Return the `paths` that `lcapose suggest` selects. It writes its output to `directory`."""
    output_path = directory / "suggested.slp"
    run_lcapose("suggest", *paths, "--count", count, "--seed", seed, "-o", output_path, "--force")
    suggestions = sleap_io.load_slp(str(output_path), open_videos=False).suggestions
    return [suggestion.video.filename[suggestion.frame_idx] for suggestion in suggestions]


def select_random(paths: list[str], count: int, seed: int) -> list[str]:
    """Return `count` random `paths`, sorted."""
    return sorted(np.random.default_rng(seed).choice(paths, count, replace=False))


def write_subset(path: Path, document: dict, images: list[dict]) -> None:
    """Write the COCO `document` to `path`, restricted to `images`."""
    image_ids = {image["id"] for image in images}
    annotations = [item for item in document["annotations"] if item["image_id"] in image_ids]
    path.write_text(json.dumps(document | {"images": images, "annotations": annotations}))


def train_and_score(labels_path: Path) -> str:
    """Train on `labels_path`, and return a summary of the pixel error on test.json beside it."""
    name = labels_path.stem
    results = labels_path.with_name("results")
    test_path = labels_path.with_name("test.json")
    run_lcapose("train", labels_path, "--test", test_path, "--name", name, "--results", results)
    pixel_error = json.loads((results / name / "metrics.json").read_text())["pixel_error"]
    return ", ".join(f"{key} {pixel_error[key]}" for key in ("mean", "median", "found"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains train.json and test.json")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--select-only", action="store_true", help="write labels, but do not train")
    arguments = parser.parse_args()
    directory = arguments.directory.absolute()
    document = json.loads((directory / "train.json").read_text())
    images_by_path = {str(directory / image["file_name"]): image for image in document["images"]}
    paths = list(images_by_path)
    for seed in range(arguments.seeds):
        selections = {
            "suggested": select_suggested(paths, arguments.count, seed, directory),
            "random": select_random(paths, arguments.count, seed),
        }
        for strategy, selected_paths in selections.items():
            labels_path = directory / f"{strategy}-{arguments.count}-{seed}.json"
            write_subset(labels_path, document, [images_by_path[path] for path in selected_paths])
            line = f"{labels_path.stem}: {len(selected_paths)} frames"
            if not arguments.select_only:
                line += f", {train_and_score(labels_path)}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
