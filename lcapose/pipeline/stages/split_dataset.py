"""Divide a data set into the training set and the evaluation set of one split."""

from lcapose.datasets.splits import remove_attributes
from lcapose.datasets.statistics import summarize_dataset
from lcapose.pipeline.stages.job import Job
from lcapose.structures.dataset import Dataset, EvaluationSet, TrainingSet


def run(job: Job) -> None:
    """Write `training`, `truth` and `clothing_labels` for the split `test` or `foldN`.

    The training images' attribute labels go to `clothing_labels` alone, so that training cannot
    depend on them.
    """
    dataset = job.load("dataset", Dataset)
    split = job.wildcards["split"]
    if split == "test":
        print("\n  ".join([f"lcapose: {job.wildcards['dataset']}", *summarize_dataset(dataset)]))
        labeled_images = dataset.train
        evaluation_set = EvaluationSet(
            dataset.skeleton, dataset.test, dataset.test_negative_images, dataset.attribute_images
        )
    else:
        fold = int(split.removeprefix("fold"))
        labeled_images = [image for image in dataset.train if image.fold != fold]
        validation_images = [image for image in dataset.train if image.fold == fold]
        evaluation_set = EvaluationSet(
            dataset.skeleton, validation_images, negative_images=[], attribute_images=[]
        )
    training_images = [remove_attributes(image) for image in labeled_images]
    negative_images = list(dataset.negative_images)
    if dataset.is_exhaustive:  # everything outside the labeled subjects is background
        negative_images += [image for image in training_images if not image.has_unlabeled_instances]
    job.save(
        "training",
        TrainingSet(dataset.skeleton, training_images, negative_images, dataset.calibration_images),
    )
    job.save("truth", evaluation_set)
    attribute_labels = {
        image.key: [instance.attributes for instance in image.instances] for image in labeled_images
    }
    job.save("clothing_labels", attribute_labels)
