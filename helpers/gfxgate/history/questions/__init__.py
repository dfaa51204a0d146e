"""The questions that the history file answers, with a module for each."""
