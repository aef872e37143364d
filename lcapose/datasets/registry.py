"""The published data sets: their archives, the files that lcapose uses, and their digests."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lcapose.errors import InputError


@dataclass(frozen=True)
class PublishedDataset:
    """A data set that is extracted from the archive of one commit of a public repository.

    Attributes:
        directory_name: Its directory under `data_dir`.
        repository: The repository, as `owner/name`.
        commit: The commit's hash.
        path_prefixes: Maps path prefixes in the repository to prefixes in the directory.
        pattern: A regular expression for the relative paths that lcapose uses.
        digest: The expected result of `compute_digest`.
        size_bytes: The total size of the files that match `pattern`.
        archive_size: For messages, the size that `git archive` gives. Hosts may differ.
        extract_with_others: Whether to extract it when its archive is fetched for another set.
    """

    directory_name: str
    repository: str
    commit: str
    path_prefixes: dict[str, str]
    pattern: str
    digest: str
    size_bytes: int = 0
    archive_size: str = "of unknown size"
    extract_with_others: bool = True

    def list_files(self, directory: Path) -> list[str]:
        """Return the sorted relative paths under `directory` that match `pattern`."""
        names = (path.relative_to(directory).as_posix() for path in directory.rglob("*"))
        return sorted(name for name in names if re.fullmatch(self.pattern, name))

    def compute_digest(self, directory: Path, digest_file: Callable[[Path], str]) -> str:
        """Return the SHA-256 of the name and `digest_file` of each used file in `directory`."""
        lines = [f"{digest_file(directory / name)} {name}\n" for name in self.list_files(directory)]
        return hashlib.sha256("".join(lines).encode()).hexdigest()

    def is_present(self, data_directory: Path, digest_file: Callable[[Path], str]) -> bool:
        """Return whether its directory exists in `data_directory`.

        Raises:
            InputError: The directory exists but its content differs from the published files.
        """
        directory = data_directory / self.directory_name
        if not directory.exists():
            return False
        if self.compute_digest(directory, digest_file) != self.digest:
            raise InputError(
                f"{directory}: its {len(self.list_files(directory))} files are not the published "
                "ones; some are missing, added or damaged. Move the directory away to download it "
                "again"
            )
        return True


_YANG_RAMANAN_REPOSITORY = "vfdev-5/pose-estimation-v1.3.2_octave"
_YANG_RAMANAN_COMMIT = "6fb3ef1f07bc65c613cde39e4152cf5036658286"
_CLOTHING_REPOSITORY = "suki2691/ClothingClassifier"
_CLOTHING_COMMIT = "e20a181fd9b3e4ed67c3146ea1f5ed21da900e35"
_NUMBER_1_MOD_4 = r"\d{4}([02468][159]|[13579][37])"
# COCO ids that are multiples of 8 are reserved for an independent check, and never extracted.
_UNRESERVED_COCO_ID = rf"\d{{9}}({'|'.join(f'{n:03d}' for n in range(1000) if n % 8)})"

PUBLISHED_DATASETS = {
    "buffy": PublishedDataset(
        directory_name="BUFFY",
        repository=_YANG_RAMANAN_REPOSITORY,
        commit=_YANG_RAMANAN_COMMIT,
        path_prefixes={"code-full/BUFFY/": ""},
        pattern=r"data/buffy_s5e\d_sticks\.txt|labels/buffy_s5e\d_labels\.mat"
        r"|images/buffy_s5e\d_original/\d{6}\.jpg",
        digest="cbf03192fb2f4866d40ec170816c1f350854b20dbb86fba53a5aff0509179f0a",
        size_bytes=20_983_047,
        archive_size="about 86 MB",
    ),
    "parse": PublishedDataset(
        directory_name="PARSE",
        repository=_YANG_RAMANAN_REPOSITORY,
        commit=_YANG_RAMANAN_COMMIT,
        path_prefixes={"code-full/PARSE/": ""},
        pattern=r"labels\.mat|im\d{4}\.jpg",
        digest="332dead46d869f3ce81d4b6a9c21645aa19014850bf26ef466fd2578f504bf4a",
        size_bytes=2_590_734,
        archive_size="about 86 MB",
    ),
    "inria": PublishedDataset(
        directory_name="INRIA",
        repository=_YANG_RAMANAN_REPOSITORY,
        commit=_YANG_RAMANAN_COMMIT,
        path_prefixes={"code-full/INRIA/": ""},
        pattern=r"\d{5}\.jpg",
        digest="0a6871112bf05858ae81c5d3975ceb9066ef20b10187d85149ffd5ae642eca0a",
        size_bytes=61_272_356,
        archive_size="about 86 MB",
    ),
    "released-weights": PublishedDataset(
        directory_name="YangRamanan",
        repository=_YANG_RAMANAN_REPOSITORY,
        commit=_YANG_RAMANAN_COMMIT,
        path_prefixes={"code-basic/": ""},
        pattern=r"(BUFFY|PARSE)_model\.mat",
        digest="c850a846423d31e064f8fc6604c6c4f7aa33d6346db0ca13776a63d072d8efa0",
        size_bytes=1_643_539,
        archive_size="about 86 MB",
    ),
    "fashionista": PublishedDataset(
        directory_name="Fashionista",
        repository="bobbens/clothes_parsing",
        commit="a67352e63008c25e5df05ce160445059c098fc11",
        path_prefixes={"data/Fashionista/": "", "data/split_v2.mat": "split_v2.mat"},
        pattern=r"index\.mat|split_v2\.mat|resources/\d{6}(\.jpg|_map\.png)",
        digest="9e9d94314e9b507fc81c4ec5135ef11b5757e67550a409399e770a1d02dfd87c",
        size_bytes=35_940_779,
        archive_size="over 41 MB",
    ),
    "clothing-attributes": PublishedDataset(
        directory_name="ClothingAttributeDataset",
        repository=_CLOTHING_REPOSITORY,
        commit=_CLOTHING_COMMIT,
        path_prefixes={"ClothingAttributeDataset/": ""},
        pattern=r"labels/(neckline|sleevelength|pattern_[a-z]+)_GT\.mat"
        rf"|images/{_NUMBER_1_MOD_4}\.jpg",
        digest="ed13f287e0ca23d1b821f65613e75d7430227afc125af32bd20dde91d0c167e2",
        size_bytes=59_590_409,
        archive_size="about 249 MB",
    ),
    # Images whose number is 3 modulo 4 are also reserved.
    "clothing-attributes-rest": PublishedDataset(
        directory_name="ClothingAttributeRest",
        repository=_CLOTHING_REPOSITORY,
        commit=_CLOTHING_COMMIT,
        path_prefixes={"ClothingAttributeDataset/": ""},
        pattern=r"labels/(category|collar|necktie|scarf)_GT\.mat|images/\d{5}[02468]\.jpg",
        digest="fdfb6fa539d3f941092daefa4c68e89d9e9d950d65dd2832df1637a11b1712d4",
        size_bytes=130_264_779,
        archive_size="about 249 MB",
        extract_with_others=False,
    ),
    "clothing-attributes-colors": PublishedDataset(
        directory_name="ClothingAttributeColors",
        repository=_CLOTHING_REPOSITORY,
        commit=_CLOTHING_COMMIT,
        path_prefixes={"ClothingAttributeDataset/": ""},
        pattern=r"labels/(black|blue|brown|cyan|gray|green|many_colors|purple|red|white|yellow)"
        r"_GT\.mat",
        digest="0bebb92847e4e1357281d6148f1c97cd6b2d44b2cec80046994f06182c44f5a4",
        size_bytes=7_825,
        archive_size="about 249 MB",
        extract_with_others=False,
    ),
    "coco": PublishedDataset(
        directory_name="COCO-images",
        repository="minto5z/coco_yolo",
        commit="4715f5ca05a6ffc148d4c4e5b0a131663655f2be",
        path_prefixes={"coco/images/train2017/": "", "coco/images/val2017/": ""},
        pattern=rf"{_UNRESERVED_COCO_ID}\.jpg",
        digest="9f2adcde2de10d3830ef44a1e58bca581d4a6278d65888e9edfc678b47b608ae",
        size_bytes=381_814_711,
        archive_size="over 380 MB",
    ),
    "coco-labels": PublishedDataset(
        directory_name="COCO-labels",
        repository="Jar-17/yolov7_for_baseball",
        commit="3b2e46c436e3a382cc6ef056f13dff551918ebe0",
        path_prefixes={"labels/val2017/": ""},
        pattern=rf"{_UNRESERVED_COCO_ID}\.txt",
        digest="edb5259df078fad561e7d05f04fa5d02e7f141efe3dea414224fb1f60111ad89",
        size_bytes=2_746_422,
    ),
    "lsp-extended": PublishedDataset(
        directory_name="LSP-Extended",
        repository="axelcarlier/lsp",
        commit="8fabf3183516b1be5f9d44bd1c516609637e983e",
        path_prefixes={"": ""},
        pattern=r"joints\.mat|images/im\d{5}\.jpg",
        digest="cdc9e0a4172bbcabd19de54fd84f4f5b8afca331d17a166003818c1624f7fc4a",
        size_bytes=171_138_241,
        archive_size="over 160 MB",
    ),
    "coco-sample": PublishedDataset(
        directory_name="coco-sample",
        repository="Obmutescence/COCO-MINI",
        commit="644f29e7c1d2eefd9c4412d39bc5b0ee6fd0afd4",
        path_prefixes={"": ""},
        pattern=r"annotations/person_keypoints_train2017\.json|train2017/\d{12}\.jpg",
        digest="9d0a4a62100d147b920a9fc5c414622d9177108505d1028f33e31d0128958d78",
        size_bytes=13_250_457,
        archive_size="about 39 MB",
    ),
}
