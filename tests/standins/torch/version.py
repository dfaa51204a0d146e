__version__ = "2.10.0+rocm7.13.0a20260501"
git_version = "Unknown"
hip = "7.13.0"
cuda = None
