"""Writing and reading the history file. database.py has the schema."""
