"""Which files a run covers, how each must be run, and which shard runs it."""
