"""Tables, charts and HTML pages of results, and poses drawn on images."""
