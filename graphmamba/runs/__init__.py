"""Runs from config to folder, and the saved models that they leave."""
