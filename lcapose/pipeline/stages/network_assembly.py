"""Assemble a network from a job's inputs. Several stages share this; it is not a stage itself."""

from lcapose.config.network import InferenceConfig
from lcapose.engines.network.download import DIGEST
from lcapose.engines.network.layers import Head
from lcapose.engines.network.network import Network
from lcapose.engines.network.training_plan import TrainingPlan
from lcapose.engines.network.trunk.backbone import TRUNK_DIGEST
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import TrainingSet


def assemble_network(job: Job, detection_head_input: str = "finder") -> Network:
    """Return the network made of the job's inputs and its `InferenceConfig`.

    Args:
        job: A job with the inputs `training`, `recipe`, `pose` and optionally `pixel`.
        detection_head_input: The name of the input that holds the detection head.
    """
    plan = job.load("recipe", TrainingPlan)
    config = job.get_config(InferenceConfig)
    refinement_heads = job.load_all("pixel", Head)
    return Network(
        skeleton=job.load("training", TrainingSet).skeleton,
        backbone_digest=TRUNK_DIGEST if plan.uses_trunk else DIGEST,
        blocks=plan.blocks,
        geometry=plan.geometry,
        mirror_augmented=plan.uses_flips,
        pass_count=config.pass_count,
        detection_head=job.load(detection_head_input, Head),
        pose_head=job.load("pose", Head),
        refinement_head=refinement_heads[0] if refinement_heads else None,
        early_exit_confidence=config.early_exit_confidence,
        rescore=config.rescore,
        mean_pose=plan.mean_pose,
        detects_mirroring=plan.detects_mirroring,
    )
