"""Notebooks: their cells as one Python text, and their `.ipynb` files."""
