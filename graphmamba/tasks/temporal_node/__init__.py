"""Classification of nodes whose labels change."""
