"""The file formats of predictions.

To add a format, add one module to this package that defines `FORMAT`, a `base.OutputFormat`.
`--output` then selects it by its suffix. `csv_table` is a short example.

Every module is imported to find the suffixes, so heavy libraries are imported inside functions.
"""
