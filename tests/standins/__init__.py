"""Stand-ins for what a test machine lacks: a ROCm torch, its indexes and its repositories."""
