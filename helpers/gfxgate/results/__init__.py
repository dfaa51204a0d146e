"""What happened, and what follows from it.

One run: journal, ledger, outcomes, excuses, verdict, folder, durations and measured.
Its failures: tracebacks, causes and victims.
Merging: attempts finds run folders, grouping and choice sort them, merge joins them; gaps.
The judgement: judgement, over facts, baseline, coverage, standing and losses.
The gate: review and wheels; earlier, carried and overview give it the past.
Comparing: compare, parity and the readers of JUnit files.
"""
