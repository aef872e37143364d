"""Regenerate docs/images. Run it from the repository's root; it needs Graphviz."""

import subprocess

import cv2
from skimage import data

from lcapose import PoseEstimator
from lcapose.reporting.drawing import MIN_DRAWN_CONFIDENCE, draw_overlay


def write_example_image(path: str) -> None:
    """Draw the default model's prediction on scikit-image's astronaut."""
    estimator = PoseEstimator.load()
    pixels = cv2.resize(data.astronaut(), (768, 768))
    people = estimator.predict(pixels)
    overlay = draw_overlay(pixels, estimator.skeleton, people, MIN_DRAWN_CONFIDENCE)
    cv2.imwrite(path, overlay, [cv2.IMWRITE_JPEG_QUALITY, 85])


def write_rule_graph(path: str) -> None:
    """Render the workflow's rules as SVG, for one data set per engine."""
    config = [
        "datasets=[drawn, mine, coco-sample]",
        "definitions={mine: {annotations: labels.json}, "
        "coco-sample: {skeleton: coco, named_attributes: true, settings: {engine: compact}}}",
    ]
    command = ["snakemake", "all", "papers", "--rulegraph", "--config", *config]
    graph = subprocess.check_output(command, text=True)
    graph = graph.replace("margin=0]", "margin=0, ranksep=0.15, nodesep=0.15]")
    graph = graph.replace("node[", "node[height=0.25, ")
    subprocess.run(["dot", "-Tsvg", "-o", path], input=graph, text=True, check=True)


if __name__ == "__main__":
    write_example_image("docs/images/example.jpg")
    write_rule_graph("docs/images/workflow.svg")
