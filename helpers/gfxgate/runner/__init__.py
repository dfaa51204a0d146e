"""Runs a plan: schedules its tests on worker processes, and supervises them."""
