import numpy as np
import pytest

from lcapose.engines.hog.mixture.matlab_weights import read_matlab_weights
from lcapose.engines.hog.mixture.pyramid import create_full_level
from lcapose.engines.hog.mixture.responses import compute_responses
from lcapose.errors import InputError
from tests.support.mixture import remove_padding


def test_responses_equal_the_reference_implementation(reference_dir):
    reference = np.load(reference_dir / "hog.npz")
    mixture = read_matlab_weights(reference_dir / "PARSE_model_v1.3.mat")
    level = create_full_level(mixture, reference["image_rgb"], scale=1)
    root_responses = remove_padding(level, compute_responses(mixture, level)[0]) - mixture.root_bias
    expected = reference["parse_v13_part1_responses"]
    np.testing.assert_allclose(root_responses.transpose(1, 2, 0), expected, atol=3e-3)


def test_file_of_another_format_is_rejected(tmp_path):
    (tmp_path / "model.mat").write_text("not MATLAB")
    with pytest.raises(InputError, match=r"model\.mat: not a complete Yang-Ramanan model"):
        read_matlab_weights(tmp_path / "model.mat")
