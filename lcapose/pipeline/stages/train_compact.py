"""Train one compact network, which the wildcard `network` names, on JAX's default device."""

import logging
from dataclasses import fields, replace

import jax
import numpy as np
from safetensors.numpy import load_file

from lcapose.config.compact import NetworkScheduleConfig
from lcapose.engines.network.compact.training.detection_task import DetectionTask
from lcapose.engines.network.compact.training.layers import Weights, get_compute_dtype
from lcapose.engines.network.compact.training.pose_task import PoseTask
from lcapose.engines.network.compact.training.recipe import train_network
from lcapose.engines.network.compact.training.shards import (
    Annotations,
    Shard,
    concatenate_shards,
)
from lcapose.engines.network.compact.training.trainer import Task
from lcapose.engines.network.download import fetch_weights
from lcapose.errors import InputError
from lcapose.pipeline.stages.compact_inputs import load_initial_model
from lcapose.pipeline.stages.job import Job
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS

logger = logging.getLogger(__name__)

_SKELETON = BUILTIN_SKELETONS["coco"]


def run(job: Job) -> None:
    """Write the `QuantizedWeights` to `trained`."""
    network = job.wildcards["network"]
    schedule = job.get_config(NetworkScheduleConfig)
    shard = concatenate_shards(job.load_concatenated("packed", list[Shard]))
    task: Task
    if network == "detector":
        task = DetectionTask(batch_size=schedule.batch_size)
        shard = select_images(shard, np.flatnonzero(shard.annotations.is_exhaustive), network)
    else:
        task = PoseTask(
            joint_names=_SKELETON.joint_names,
            mirror_order=_SKELETON.mirror_indices,
            batch_size=schedule.batch_size,
            constants=_load_backbone_weights(),
        )
        indices = shard.annotations.image_indices[shard.annotations.pose_weights > 0]
        shard = select_images(shard, indices, network)

    logger.info("%s trains on %d stored images", network, len(shard.jpeg_lengths))
    weights = train_network(
        task,
        shard,
        load_initial_weights(job),
        step_count=schedule.step_count,
        learning_rate=schedule.learning_rate,
        seed=job.seed,
        track_progress=job.track_progress,
    )
    job.save("trained", weights)


def select_images(shard: Shard, image_indices: np.ndarray, network: str) -> Shard:
    """Keep only `image_indices`, so that the device holds no image that `network` never samples."""
    indices = np.unique(image_indices)
    if not len(indices):
        raise InputError(
            f"no training image is usable for compact.{network}; expected large, labeled people "
            "from a source whose weight in `pose_weights` is above 0"
        )
    annotations = shard.annotations
    person_mask = np.isin(annotations.image_indices, indices)
    per_image = {"image_sizes", "is_exhaustive"}
    selected = Annotations(
        *(
            getattr(annotations, field.name)[indices if field.name in per_image else person_mask]
            for field in fields(Annotations)
        )
    )
    files = np.split(shard.jpeg_bytes, np.cumsum(shard.jpeg_lengths)[:-1])
    return Shard(
        np.concatenate([files[index] for index in indices]),
        shard.jpeg_lengths[indices],
        replace(selected, image_indices=np.searchsorted(indices, selected.image_indices)),
    )


def load_initial_weights(job: Job) -> Weights:
    """Return the network's weights in the input `initial_model`, or {} if there is none."""
    paths = job.get_input_paths("initial_model")
    if not paths:
        return {}
    networks = load_initial_model(paths[0]).networks
    return getattr(networks, job.wildcards["network"]).dequantize()


def _load_backbone_weights() -> Weights:
    """Return DINOv2's published weights, on the device."""
    dtype = get_compute_dtype()
    weights = load_file(fetch_weights())
    return jax.device_put({name: weight.astype(dtype) for name, weight in weights.items()})
