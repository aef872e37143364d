"""The entry point of `python -m lcapose`."""

from lcapose.cli.main import main

main()
