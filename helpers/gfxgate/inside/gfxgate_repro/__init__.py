"""Finds the aten call that fails in a program, shrinks it, and writes a script for it.

In the program's process, `watching` finds the call, and `capturing` describes it as a snippet.
In a second process, `shrinking` proposes simpler snippets, `trials` runs them, and `scripts` gives
their text. `search` joins those three.
"""
