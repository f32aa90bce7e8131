"""The IPython extension, which explains a failed backward under its error."""
