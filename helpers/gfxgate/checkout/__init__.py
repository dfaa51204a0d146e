"""The PyTorch source that matches a wheel."""
