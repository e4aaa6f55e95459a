"""Alembic migrations of the queue database."""
