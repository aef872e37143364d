"""Combine the heads, a threshold and any attribute classifiers into one model file."""

from lcapose.config.detection import ThresholdConfig
from lcapose.engines.network.attributes.classifier import AttributeClassifier
from lcapose.engines.network.model import NetworkModel
from lcapose.evaluation.threshold import HeldOutScores, select_probability_threshold
from lcapose.pipeline.stages.job import Job
from lcapose.pipeline.stages.network_assembly import assemble_network


def run(job: Job) -> None:
    """Write the `NetworkModel` to `model`."""
    scores = job.load("scores", HeldOutScores)
    network = assemble_network(job)
    threshold, note = select_probability_threshold(
        scores, job.get_config(ThresholdConfig), includes_pose_confidence=network.uses_trunk
    )
    model = NetworkModel(
        threshold=threshold,
        threshold_note=note,
        network=network,
        attributes=job.load_concatenated("attributes", list[AttributeClassifier]) or None,
    )
    job.save("model", model)
