"""The `lcapose` command."""
