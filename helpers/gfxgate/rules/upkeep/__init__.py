"""Suggesting, auditing, importing and upstreaming rules."""
