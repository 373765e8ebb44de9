"""The model for people: the HTML report."""
