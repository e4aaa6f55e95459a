"""Received files and the queue database."""
