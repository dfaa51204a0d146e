"""Finds a broken build by reading its files. Nothing that is read is loaded or executed."""
