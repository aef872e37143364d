"""A module for each command's options. Each imports its code when it runs, so `--help` is fast."""
