"""One SQLite file that remembers many runs, and the questions that it answers.

store.py has the schema. adding.py and pruning.py write the file, reading.py reads it, and each
question has a module of its own.
"""
