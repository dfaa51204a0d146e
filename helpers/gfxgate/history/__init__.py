"""One SQLite file that remembers many runs, and the questions that it answers."""
