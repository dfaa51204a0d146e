"""What this computer has, and whether it works."""
