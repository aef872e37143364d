"""The interface of a label format, and the result that every format returns.

The Snakefile imports this module, so it imports NumPy only for type checking.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from lcapose.errors import InputError
from lcapose.structures.joint_names import normalize_joint_names

if TYPE_CHECKING:
    from lcapose.structures.dataset import LabeledImage
    from lcapose.structures.instance import Instance

# Ends the name of a source whose images were extracted from videos.
EXTRACTED_FRAMES_SUFFIX = "-frames"
YAML_SUFFIXES = (".yaml", ".yml")

_MAX_LISTED_ERRORS = 20
_MAX_LISTED_NAMES = 3

# Whether a labeling tool applied the EXIF orientation of images; None if unknown.
LabelOrientation = Literal["displayed", "stored"] | None
CategoryId = int | str


@dataclass(frozen=True, eq=False)
class LabelSet:
    """The labels of one file or project, in any format.

    Attributes:
        path: The file or directory that was read, for messages.
        joint_names: The order of the joints of every instance.
        images: The images with all of their instances, including crowds and instances without
            joints. A width and height of 0 mean that the labels do not record the size.
        category_ids: The id of each category that was read, by name.
        test_images: The project's own test split, if it has one.
        other_category_ids: The ids of the file's categories that were not read.
        edges: Pairs of joint names as the labels give them; None if they record none.
        symmetries: The same for the pairs of left and right joints.
        sides: The value of `Skeleton.sides`, if the labels declare it.
        sigmas: The OKS sigma of each joint, if the labels declare them.
        is_exhaustive: True if an image without instances is known to show no subject.
        is_in_display_coordinates: True if the reader has already applied the EXIF orientation.
        score_threshold: The model's threshold, if the file holds predictions below it too.
        warnings: A message for each part of the labels that was skipped or substituted.
    """

    path: Path
    joint_names: list[str]
    images: "list[LabeledImage]"
    category_ids: dict[str, CategoryId]
    test_images: "list[LabeledImage]" = field(default_factory=list)
    other_category_ids: frozenset[CategoryId] = frozenset()
    edges: Sequence[tuple[str, str]] | None = None
    symmetries: Sequence[tuple[str, str]] | None = None
    sides: str | None = None
    sigmas: list[float] = field(default_factory=list)
    is_exhaustive: bool = False
    is_in_display_coordinates: bool = False
    score_threshold: float | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def has_frames(self) -> bool:
        """Whether the pixels of any image come from somewhere other than an image file."""
        return any(image.load_pixels for image in [*self.images, *self.test_images])

    def iterate_instances(self) -> "Iterator[Instance]":
        """Yield the instances of `images`, without those of `test_images`."""
        for image in self.images:
            yield from image.instances


@dataclass(frozen=True)
class ReadOptions:
    """What a reader needs besides the path of the labels.

    Attributes:
        image_directory: An absolute directory in which images and videos are searched first.
        category: The name of the category to read; None reads all that have the same joints.
        preferred_joint_names: Without `category`, categories with these joints are preferred.
        label_orientation: The data set's `labelled_on` setting.
        truth: If given, the file holds predictions for these labels.
    """

    image_directory: Path
    category: str | None = None
    preferred_joint_names: Sequence[str] = ()
    label_orientation: LabelOrientation = None
    truth: LabelSet | None = None


class LabelFormat(Protocol):
    """The functions of a module that reads a label format.

    The Snakefile calls all but `read_labels`, so those must be fast and must not decode images.
    """

    def find_labels(self, directory: Path) -> list[Path]:
        """Return the labels of this format that `directory` contains, or is itself."""

    def matches_path(self, path: Path) -> bool:
        """Return whether the file or directory `path` has this format."""

    def list_dependencies(self, path: Path, image_directory: Path) -> list[Path]:
        """Return every file that the labels at `path` consist of or refer to."""

    def read_labels(self, path: Path, options: ReadOptions) -> LabelSet:
        """Read the labels at the absolute `path`, or raise `InputError`."""


class Category(NamedTuple):
    """A class of subjects in a label file."""

    id: CategoryId
    name: str
    joint_names: Sequence[str]
    instance_count: int


def select_categories(
    path: Path, categories: Sequence[Category], options: ReadOptions
) -> list[Category]:
    """Return the categories to read, which all have the same joints.

    `options.category` selects by name. Among the rest, categories with
    `options.preferred_joint_names` are preferred, and then those that have instances.

    Args:
        path: The label file, for messages.
        categories: The file's categories that have joints.
        options: The selection criteria.

    Raises:
        InputError: If no category has the requested name, or the selected ones differ in joints.
    """
    selected = [category for category in categories if options.category in (None, category.name)]
    if not selected:
        raise InputError(
            f"{path}: no keypoints of '{options.category}'; `category` must be one of "
            f"{[category.name for category in categories]}"
        )
    preferred_names = set(normalize_joint_names(options.preferred_joint_names))
    selected = [
        category
        for category in selected
        if preferred_names <= set(normalize_joint_names(category.joint_names))
    ] or selected
    selected = [category for category in selected if category.instance_count] or selected
    if any(category.joint_names != selected[0].joint_names for category in selected):
        raise InputError(
            f"{path}: the categories {[category.name for category in selected]} have different "
            "joints; choose one by its name with `category`"
        )
    return selected


def raise_if_errors(messages: Sequence[str]) -> None:
    """Raise one `InputError` that lists `messages`, if there are any."""
    if not messages:
        return
    lines = list(messages[:_MAX_LISTED_ERRORS])
    if len(messages) > _MAX_LISTED_ERRORS:
        lines.append(f"and {len(messages) - _MAX_LISTED_ERRORS} more")
    raise InputError("\n".join(lines))


def format_examples(names: Iterable[object]) -> str:
    """Join the first few of `names` for a message, with the count of the rest."""
    texts = [str(name) for name in names]
    examples = ", ".join(texts[:_MAX_LISTED_NAMES])
    if len(texts) > _MAX_LISTED_NAMES:
        return f"{examples} and {len(texts) - _MAX_LISTED_NAMES} more"
    return examples


def describe_images_without_keypoints(path: Path, image_names: Sequence[object]) -> str:
    """Return the warning that `image_names`, from the labels `path`, are skipped."""
    noun = "image" if len(image_names) == 1 else "images"
    return (
        f"{path}: skipped {len(image_names)} {noun} with no keypoints: "
        f"{format_examples(image_names)}"
    )
