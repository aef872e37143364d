"""The report's galleries of test instances with their predictions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from lcapose.evaluation.pixel_error import match_by_distance
from lcapose.evaluation.results import Predictions
from lcapose.io.images import read_image
from lcapose.reporting.drawing import draw_keypoint_errors, draw_thumbnail
from lcapose.reporting.html import Figure, Gallery, encode_image_uri
from lcapose.reporting.matches import InstanceMatcher, Match, compute_relative_displacement
from lcapose.reporting.summary import format_instance_count
from lcapose.structures.dataset import EvaluationSet, LabeledImage
from lcapose.structures.geometry import compute_norm
from lcapose.structures.instance import Person

_GALLERY_SIZE = 8
_STEP_GALLERIES_PER_METHOD = 2
_MIN_STEP_COUNT = 4  # the initial pose and the adjustment's three steps


class GalleryBuilder:
    """Selects and draws examples from one data set's test predictions."""

    def __init__(
        self,
        evaluation_set: EvaluationSet,
        predictions: Predictions,
        directories: Mapping[str, str],
        default_method: str,
    ) -> None:
        """Prepare galleries of `default_method`. `directories` locate the images by source name."""
        self._skeleton = evaluation_set.skeleton
        self._images = evaluation_set.images
        self._predictions = predictions
        self._directories = directories
        self._default_method = default_method
        self._matcher = InstanceMatcher(evaluation_set, predictions, directories)

    def build_stick_error_galleries(self) -> list[Gallery]:
        """Return the instances with the lowest and the highest mean stick error."""
        ranked = sorted(
            self._matcher.match_instances(self._default_method),
            key=self._matcher.compute_mean_error,
        )

        def draw_match(match: Match) -> Figure:
            if match.person is None:
                return self._matcher.draw_sticks(match, None, f"{match.image.file} (not detected)")
            return self._matcher.draw_sticks(match, match.person.joints, match.image.file)

        return [
            Gallery("Best predictions", list(map(draw_match, ranked[:_GALLERY_SIZE]))),
            Gallery("Worst predictions", list(map(draw_match, ranked[::-1][:_GALLERY_SIZE]))),
        ]

    def build_pixel_error_galleries(self) -> list[Gallery]:
        """Return the instances with the highest mean pixel error, misses first, and the lowest."""
        ranked: list[tuple[float, LabeledImage, np.ndarray, Person | None]] = []
        for image in self._images:
            people = self._predictions[image.key][self._default_method].thresholded_people
            true_poses = [instance.joints for instance in image.instances]
            errors, matches = match_by_distance(true_poses, [person.joints for person in people])
            for true_joints, joint_errors, index in zip(true_poses, errors, matches, strict=True):
                if index is None:
                    ranked.append((np.inf, image, true_joints, None))
                else:
                    ranked.append((np.nanmean(joint_errors), image, true_joints, people[index]))
        ranked.sort(key=lambda entry: -entry[0])
        worst = [self._draw_pixel_errors(*entry) for entry in ranked[:_GALLERY_SIZE]]
        best = [self._draw_pixel_errors(*entry) for entry in ranked[::-1][:_GALLERY_SIZE]]
        return [Gallery("Worst predictions", worst), Gallery("Best predictions", best)]

    def build_step_galleries(self) -> Iterator[Gallery]:
        """For each method with an adjustment, yield the steps of the poses that moved most."""
        for method in self._predictions[self._images[0].key]:
            matches = [
                match
                for match in self._matcher.match_instances(method)
                if len(match.step_joints) >= _MIN_STEP_COUNT
            ]
            matches.sort(key=lambda match: -compute_relative_displacement(match.step_joints))
            for match in matches[:_STEP_GALLERIES_PER_METHOD]:
                steps = zip(match.step_joints, match.step_captions, strict=True)
                figures = [
                    self._matcher.draw_sticks(match, joints, caption) for joints, caption in steps
                ]
                yield Gallery(f"Steps of {method}: {match.image.file}", figures)

    def build_attribute_galleries(self) -> Iterator[Gallery]:
        """Yield an evenly spaced sample, not the most typical members, of each attribute value."""
        groups = defaultdict(list)
        for match in self._matcher.match_instances(self._default_method):
            if match.person is not None:
                for attribute, value in match.person.attributes.items():
                    groups[attribute, value].append(match)
        for (attribute, value), members in sorted(groups.items()):
            stride = max(len(members) // _GALLERY_SIZE, 1)
            sample = members[::stride][:_GALLERY_SIZE]
            figures = [self._matcher.draw_sticks(match, None, match.image.file) for match in sample]
            count = format_instance_count(len(members), self._skeleton.category)
            yield Gallery(f"{attribute}: {value} ({count})", figures)

    def _draw_pixel_errors(
        self, mean_error: float, image: LabeledImage, true_joints: np.ndarray, person: Person | None
    ) -> Figure:
        """Draw the region of an instance, with a line from each label to its predicted joint."""
        pixels = read_image(image.get_path(self._directories))
        if person is None:
            thumbnail = draw_thumbnail(pixels, true_joints, self._skeleton)
            return Figure(encode_image_uri(thumbnail), f"{image.file} (not detected)")
        worst_joint = np.nanargmax(compute_norm(person.joints - true_joints))
        caption = (
            f"{image.file}: mean error {mean_error:.1f} px; largest at "
            f"{self._skeleton.joint_names[worst_joint]} "
            f"(confidence {person.confidence[worst_joint]:.2f})"
        )
        thumbnail = draw_keypoint_errors(pixels, true_joints, person.joints)
        return Figure(encode_image_uri(thumbnail), caption)
