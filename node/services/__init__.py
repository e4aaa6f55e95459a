"""The running parts of the node, which talk only through the database."""
