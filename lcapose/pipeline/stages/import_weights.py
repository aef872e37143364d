"""Import Yang and Ramanan's MATLAB weights instead of training a mixture."""

from pathlib import Path

import numpy as np

from lcapose.engines.hog.mixture.matlab_weights import read_matlab_weights
from lcapose.engines.hog.mixture.training import TrainingState
from lcapose.pipeline.stages.job import Job


def run(job: Job) -> None:
    """Write the weights as the state of a full model with no training history.

    They are the input `downloaded` if `mixture.weights` is a name, and otherwise the user's file.
    """
    (path,) = job.get_input_paths("downloaded") or [Path(job.source_paths["weights"])]
    mixture = read_matlab_weights(path)
    job.save("mixture", [TrainingState(mixture, bone_lengths=np.empty(0), history=[])])
