"""Plans a run and supervises the processes that carry it out."""
