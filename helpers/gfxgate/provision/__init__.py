"""From a request to a venv, its GPUs and the source that matches its wheel."""
