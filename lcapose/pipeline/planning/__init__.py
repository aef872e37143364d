"""From a configuration to Snakemake jobs. The Snakefile imports this package, so it stays light."""

from lcapose.runtime.fingerprint import PACKAGE_DIRECTORY

# A wheel carries the workflow inside the package; a checkout has it beside the package.
_PACKAGED_DIRECTORY = PACKAGE_DIRECTORY / "packaged"
WORKFLOW_DIRECTORY = (
    _PACKAGED_DIRECTORY if _PACKAGED_DIRECTORY.is_dir() else PACKAGE_DIRECTORY.parent
)
SNAKEFILE = str(WORKFLOW_DIRECTORY / "Snakefile")
