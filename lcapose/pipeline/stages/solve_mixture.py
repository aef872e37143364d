"""Solve for new weights, from the last round's support vectors and this round's examples."""

from lcapose import artifacts
from lcapose.config.mixture import SolverConfig
from lcapose.engines.hog.mixture.training import MODEL_COUNT, TrainingState, solve_round
from lcapose.engines.hog.svm.dual import Examples
from lcapose.errors import InputError
from lcapose.pipeline.stages.job import Job
from lcapose.runtime.parallel import parallel_map


def run(job: Job) -> None:
    """Write the models' new states, and a file of support vectors for each of MODEL_COUNT."""
    states = job.load("mixture", list[TrainingState])
    c = job.get_config(SolverConfig).c

    def solve_model(model_index: int) -> TrainingState:
        examples = _load_examples(job, model_index)
        state, support = solve_round(states[model_index], examples, c, job.seed)
        job.save("support", [support], model_index)
        return state

    next_states = parallel_map(solve_model, range(len(states)), job.threads)
    for model_index in range(len(states), MODEL_COUNT):
        job.save("support", [], model_index)
    job.save("mixture", next_states)


def _load_examples(job: Job, model_index: int) -> Examples:
    """Concatenate one model's support vectors and the examples of all shards, in order."""
    batches = [
        batch
        for kind in ("support", "examples")
        for path in job.get_input_paths(kind)[model_index::MODEL_COUNT]
        for batch in artifacts.read(path, kind, list[Examples])
    ]
    if not batches:
        raise InputError(
            "mining found no examples, since no labelled pose is within reach of the model's "
            "springs; increase mixture.views or mixture.reach"
        )
    return Examples.concatenate(batches)
