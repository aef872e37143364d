"""Fit the named attributes along the poses of the trained compact networks."""

from lcapose.engines.base import EngineOptions
from lcapose.engines.network.compact.engine import CompactEngine
from lcapose.pipeline.stages.compact_inputs import load_pose_networks
from lcapose.pipeline.stages.job import Job
from lcapose.pipeline.stages.learn_attributes import fit_named_attributes


def run(job: Job) -> None:
    """Write an `AttributeClassifier` for each named attribute to `attributes`."""
    engine = CompactEngine(load_pose_networks(job), classifiers=None, options=EngineOptions())
    job.save("attributes", fit_named_attributes(job, engine.find_main_subject))
