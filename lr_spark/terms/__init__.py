"""Terms: what turns columns into features. Each sort of term is one file, listed in sorts.py."""
