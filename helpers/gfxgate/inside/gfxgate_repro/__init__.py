"""Finds the aten call that fails in a program, shrinks it, and writes a script for it.

`watching` finds the call, and `capturing` makes a snippet of it. `shrinking` proposes simpler
snippets, `trials` runs them, and `scripts` gives their text. `search` joins those three.
"""
