"""From an index to a venv that holds the wheel and the test packages."""
