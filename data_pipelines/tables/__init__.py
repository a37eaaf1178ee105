"""Reads and writes users' tables, whatever their columns mean."""
