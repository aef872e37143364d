"""Plan the workflow in this process, through Snakemake's API."""

import contextlib
import io
import sys
from collections import Counter
from pathlib import Path
from unittest import mock

from snakemake.api import SnakemakeApi
from snakemake.settings.types import ConfigSettings, DAGSettings, OutputSettings, ResourceSettings

from lcapose.pipeline.planning import SNAKEFILE, preflight


@contextlib.contextmanager
def _parse_workflow(directory, config, config_files, snakefile):
    """Yield Snakemake's workflow API, and the spy that records the arguments of `Preflight`."""
    with (
        contextlib.chdir(directory),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.object(preflight, "Preflight", wraps=preflight.Preflight) as spy,
        SnakemakeApi(OutputSettings()) as api,
    ):
        config_settings = ConfigSettings(config=config or {}, configfiles=list(config_files))
        yield api.workflow(ResourceSettings(cores=2), config_settings, snakefile=snakefile), spy


def load_graph(directory, config=None, *, config_files=(), snakefile=SNAKEFILE):
    """Parse `snakefile` in `directory` with `config` as `--config`, and return its stage graph."""
    with _parse_workflow(directory, config, config_files, Path(snakefile)) as (workflow_api, spy):
        with contextlib.redirect_stdout(io.StringIO()):
            workflow_api.list_rules()
        return spy.call_args.args[0]


def plan_jobs(directory, config=None, targets=(), *, config_files=(), forced_rules=()):
    """Return the rule and the wildcards of each job that Snakemake would run, except targets."""
    with _parse_workflow(directory, config, config_files, Path(SNAKEFILE)) as (workflow_api, spy):
        settings = DAGSettings(targets=set(targets), forcerun=set(forced_rules), print_dag_as="dot")
        dag_api = workflow_api.dag(settings)
        with contextlib.redirect_stdout(io.StringIO()):
            dag_api.printdag()
        jobs = spy.call_args.args[2].dag.needrun_jobs()
        return [(job.rule.name, dict(job.wildcards.items())) for job in jobs if job.output]


def count_jobs(*arguments, **options):
    """Return the number of `plan_jobs` for each rule."""
    return Counter(rule for rule, _ in plan_jobs(*arguments, **options))
