"""One module for each rule: it reads artifacts, calls the library and writes artifacts."""
