"""The project as text: its files, their trees, and where its imports lead."""
