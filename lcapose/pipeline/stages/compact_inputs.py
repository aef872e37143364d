"""Read the models and the trained networks that the compact engine's stages receive."""

from pathlib import Path

from lcapose import artifacts
from lcapose.engines.network.compact.model import CompactModel
from lcapose.engines.network.compact.networks import PoseNetworks
from lcapose.engines.network.compact.weights import QuantizedWeights
from lcapose.errors import InputError
from lcapose.model import load_model
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def load_pose_networks(job: Job) -> PoseNetworks:
    """Combine the inputs `pose` and `detector` with the skeleton of the input `training`."""
    return PoseNetworks(
        skeleton=job.load("training", TrainingSet).skeleton,
        detector=artifacts.read(job.get_input_path("detector"), "trained", QuantizedWeights),
        pose=artifacts.read(job.get_input_path("pose"), "trained", QuantizedWeights),
    )


def load_initial_model(path: str | Path) -> CompactModel:
    """Read `compact.initial_model`, and raise `InputError` unless it is a compact model."""
    model = load_model(path).engine_model
    if not isinstance(model, CompactModel):
        raise InputError(
            f"compact.initial_model {path} has the engine `{model.engine}`, expected `compact`"
        )
    return model
