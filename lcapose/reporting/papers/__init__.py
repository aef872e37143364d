"""The page that sets lcapose's results beside those of the two papers, in their order."""
