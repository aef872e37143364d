"""A tiny data set with COCO's joints, for the compact engine's workflow."""

from dataclasses import replace

import numpy as np

from lcapose.datasets import synthetic
from lcapose.datasets.splits import convert_to_skeleton
from lcapose.structures.builtin_skeletons import BUILTIN_SKELETONS
from lcapose.structures.dataset import LabeledImage
from tests.support.synthetic import write_coco

COCO_SKELETON = BUILTIN_SKELETONS["coco"]


def write_people(directory, count=14):
    """Save `count` people with COCO's joints in reverse order, and return the labels' path."""
    images = []
    for seed in range(count):
        pixels, instances = synthetic.render_image(np.random.default_rng(seed), with_person=True)
        image = LabeledImage("", "", width=0, height=0, instances=tuple(instances))
        (instance,) = convert_to_skeleton(image, synthetic.SKELETON, COCO_SKELETON).instances
        joints = instance.joints.copy()
        joints[instance.unannotated_mask] = instances[0].joints[-2:].mean(axis=0)  # the face
        images.append((pixels, [replace(instances[0], joints=joints[::-1])]))
    skeleton = replace(COCO_SKELETON, joint_names=COCO_SKELETON.joint_names[::-1])
    return write_coco(directory, skeleton, images)
