"""DeepLabCut's table of predictions, as CSV."""

from functools import partial

from lcapose.io.dlc_table import write_csv_table
from lcapose.io.predictions.base import OutputFormat
from lcapose.io.predictions.dlc_rows import open_table_writer

FORMAT = OutputFormat(
    ".dlc.csv",
    partial(open_table_writer, write_csv_table),
    is_single_video=True,
    assumes_constant_fps=True,
)
