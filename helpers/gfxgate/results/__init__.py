"""What happened: the journal, outcomes and verdicts, and merging and comparing them."""
