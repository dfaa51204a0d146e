"""Known failures as data: loading, matching and looking after them."""
