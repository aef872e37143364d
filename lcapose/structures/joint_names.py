"""Parse the side and the body part from a joint name, in any common spelling."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LEFT = "left"
RIGHT = "right"

_WORD_PATTERN = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\d_A-Za-z]+")
_SIDE_BY_WORD = {
    **dict.fromkeys(("l", "lt", "lft", "links", "gauche", "izq", "sx"), LEFT),
    **dict.fromkeys(("r", "rt", "rgt", "rechts", "droit", "droite", "der", "dx"), RIGHT),
}
# These stems also mark a side inside a longer word, as in `frontleftpaw`.
_SIDE_BY_STEM = {
    **dict.fromkeys(("left", "linke", "izquierd", "esquerd", "лев", "左", "왼"), LEFT),
    **dict.fromkeys(("right", "rechte", "derech", "direit", "прав", "右", "오른"), RIGHT),
}
_WORDS_WITHOUT_SIDE = {"upright", "bright", "cleft", "blinker"}
_NUMBERED_PART_PATTERN = re.compile(
    r"(?:shoulder|elbow|wrist|hand|hip|knee|ankle|foot|eye|ear|paw|wing)\d$"
)
# An `l` or `r` before one of these marks a side, as in `lknee`.
_PAIRED_PART_PATTERN = re.compile(
    "eye|ear|sho|elb|wri|hand|arm|hip|kne|ank|foot|leg|toe|heel|paw|hoof|wing|fin|fore|front|hind"
)
_POSITION_LETTERS = set("fhbmrt")  # front, hind, back, middle, rear and top, as in `LF` and `FL`
_MIN_PART_LENGTH = 3  # beside an attached `l` or `r`, so that `lip` and `rip` are not a pair


class _ParsedName(NamedTuple):
    part: str  # the name in lower case, without separators and sides
    sides: tuple[str, ...]

    def swap_sides(self) -> "_ParsedName":
        """Return the name of the same part on the opposite side."""
        return _ParsedName(self.part, tuple(LEFT if s == RIGHT else RIGHT for s in self.sides))


def find_mirror_pairs(joint_names: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Return a (left, right) pair for every two `joint_names` that differ only in their side."""
    unambiguous_parses = {_parse_name(name) for name in joint_names}
    names_by_parse = defaultdict(list)
    for name in joint_names:
        for parse in _list_possible_parses(name):
            # `rear` is not the right ear if there is also a `right_ear`.
            if parse not in unambiguous_parses or parse == _parse_name(name):
                names_by_parse[parse].append(name)

    pairs = []
    for parse, names in names_by_parse.items():
        opposite_names = names_by_parse.get(parse.swap_sides(), [])
        if parse.sides[0] == LEFT and len(names) == 1 and len(opposite_names) == 1:
            pairs.append((names[0], opposite_names[0]))
    return tuple(pairs)


def find_unpaired_joints(
    joint_names: Sequence[str], mirror_pairs: Iterable[Sequence[str]]
) -> list[str]:
    """Return the `joint_names` that imply a counterpart but are in none of `mirror_pairs`.

    A name implies a counterpart if it has a side, or is numbered like `shoulder2`.
    """
    paired_names = {name for pair in mirror_pairs for name in pair}
    unpaired_names = []
    for name in joint_names:
        part, sides = _parse_name(name)
        if name not in paired_names and (sides or _NUMBERED_PART_PATTERN.search(part)):
            unpaired_names.append(name)
    return unpaired_names


def normalize_joint_names(joint_names: Sequence[str]) -> list[str]:
    """Return `joint_names` in one spelling: `left-eye`, `LEye` and `eye_l` become `left_eye`.

    Names that would become equal are returned unchanged.
    """
    parses = {name: _parse_name(name) for name in joint_names}
    for left, right in find_mirror_pairs(joint_names):  # `lear` disambiguates `rear`
        right_parses = _list_possible_parses(right)
        parses[left] = next(
            parse for parse in _list_possible_parses(left) if parse.swap_sides() in right_parses
        )
        parses[right] = parses[left].swap_sides()

    normalized_names = ["_".join([*parses[name].sides, parses[name].part]) for name in joint_names]
    counts = Counter(normalized_names)
    return [
        normalized if counts[normalized] == 1 else name
        for normalized, name in zip(normalized_names, joint_names, strict=True)
    ]


def find_joint_indices(
    available_names: Sequence[str], requested_names: Sequence[str]
) -> list[int | None]:
    """Return the index in `available_names` of each of `requested_names`, or None if absent.

    Names match in any spelling, and an identical spelling takes precedence.
    """
    index_by_name = {name: i for i, name in enumerate(normalize_joint_names(available_names))}
    index_by_name |= {name: i for i, name in enumerate(available_names)}
    normalized_names = normalize_joint_names(requested_names)
    return [
        index_by_name.get(name, index_by_name.get(normalized))
        for name, normalized in zip(requested_names, normalized_names, strict=True)
    ]


def _split_words(name: str) -> list[str]:
    """Split `name` at separators, digits and changes of case, into lower-case words."""
    return [word.lower() for word in _WORD_PATTERN.findall(name)]


def _split_side_letters(word: str) -> list[tuple[str, str]]:
    """Return (side, remainder) for an `l` or `r` at the start of `word`, and at its end."""
    splits = [(word[0], word[1:]), (word[-1], word[:-1])]
    return [(_SIDE_BY_WORD[letter], remainder) for letter, remainder in splits if letter in "lr"]


def _split_side(word: str) -> tuple[str | None, str]:
    """Return the side that `word` marks unambiguously, if any, and the remainder of the word."""
    if word in _SIDE_BY_WORD:
        return _SIDE_BY_WORD[word], ""
    for stem, side in _SIDE_BY_STEM.items():
        if word not in _WORDS_WITHOUT_SIDE and stem in word:
            return side, word.replace(stem, "", 1)
    for side, remainder in _split_side_letters(word):
        if remainder in _POSITION_LETTERS:
            return side, remainder
        is_prefix = word[1:] == remainder and not word.startswith("rear")
        if is_prefix and _PAIRED_PART_PATTERN.match(remainder):
            return side, remainder
    return None, word


def _parse_name(name: str) -> _ParsedName:
    """Parse `name`, taking only unambiguous markers as sides."""
    splits = [_split_side(word) for word in _split_words(name)]
    part = "".join(remainder for _, remainder in splits)
    return _ParsedName(part, tuple(side for side, _ in splits if side))


def _list_possible_parses(name: str) -> list[_ParsedName]:
    """Return the unambiguous parse if it has a side, or else one for each attached `l` or `r`."""
    parse = _parse_name(name)
    if parse.sides:
        return [parse]
    words = _split_words(name)
    return [
        _ParsedName("".join([*words[:index], remainder, *words[index + 1 :]]), (side,))
        for index, word in enumerate(words)
        for side, remainder in _split_side_letters(word)
        if len(remainder) >= _MIN_PART_LENGTH
    ]
