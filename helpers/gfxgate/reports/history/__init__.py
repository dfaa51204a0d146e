"""The history's answers as text and as a site."""
