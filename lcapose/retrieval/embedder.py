"""Turn an image into rows of an index: each person's box, pose, attributes and embeddings."""

import os
from dataclasses import replace

import numpy as np

from lcapose.engines.image_pyramid import ImagePyramid
from lcapose.engines.network.attributes.classifier import predict_attributes
from lcapose.engines.network.compact.attributes import create_region_pooler
from lcapose.engines.network.compact.model import CompactModel
from lcapose.errors import InputError
from lcapose.estimator import PoseEstimator
from lcapose.model import SHIPPED_MODEL_NAMES, load_model, resolve_model_path
from lcapose.retrieval.embedding import EMBEDDING_VERSION, compute_embeddings, get_embedding_sizes
from lcapose.retrieval.index_file import IndexSchema
from lcapose.retrieval.rows import create_row_type, encode_person
from lcapose.runtime.files import compute_file_digest
from lcapose.runtime.parallel import limit_library_threads
from lcapose.structures.instance import Person
from lcapose.structures.prominence import select_main_person


class PersonEmbedder:
    """Detects people and embeds their clothing. It is thread-safe.

    Args:
        model: "people", or the path of a model of the same engine.

    Attributes:
        model_reference: The shipped model's name, or the absolute path of the model file.
        schema: What an index must record about the rows.
        row_type: The structured type of a person's row.

    Raises:
        InputError: If the model is missing, damaged or of another engine.
    """

    def __init__(self, model: str) -> None:
        path = resolve_model_path(model)
        engine_model = load_model(path).engine_model
        if not isinstance(engine_model, CompactModel):
            raise InputError(
                f"the model {model} has the engine `{engine_model.engine}`; search by clothing "
                "needs `people`, or a model that is based on it"
            )
        self._model = engine_model
        self._classifiers = engine_model.attributes or []
        self.model_reference = model if model in SHIPPED_MODEL_NAMES else os.path.realpath(path)
        self.schema = IndexSchema(
            model_digest=compute_file_digest(path),
            embedding_version=EMBEDDING_VERSION,
            joint_names=list(engine_model.skeleton.joint_names),
            attribute_values={each.name: list(each.values) for each in self._classifiers},
        )
        self.row_type = create_row_type(self.schema, get_embedding_sizes(self._classifiers))
        # The attributes are predicted here, from the same backbone passes as the embeddings.
        self._estimator = PoseEstimator(engine_model, attributes=False, threads=1)

    def embed_people(self, pixels: np.ndarray) -> np.ndarray:
        """Return a row for each person in (height, width, 3) uint8 RGB `pixels`."""
        return self._create_rows(pixels, self._estimator.predict(pixels))

    def embed_main_person(self, pixels: np.ndarray) -> tuple[np.void | None, int]:
        """Return the most prominent person's row (None if nobody is found) and the person count."""
        people = self._estimator.predict(pixels)
        main_index = select_main_person(people)
        if main_index is None:
            return None, 0
        return self._create_rows(pixels, [people[main_index]])[0], len(people)

    def _create_rows(self, pixels: np.ndarray, people: list[Person]) -> np.ndarray:
        image = ImagePyramid(pixels)
        rows = np.zeros(len(people), self.row_type)
        with limit_library_threads():
            for row, person in zip(rows, people, strict=True):
                pooler = create_region_pooler(self._model.skeleton, image, person)
                values, confidences = predict_attributes(self._classifiers, pooler)
                described = replace(person, attributes=values, attribute_confidence=confidences)
                embeddings = compute_embeddings(self._classifiers, pooler)
                encode_person(row, self.schema, described, embeddings)
        return rows
