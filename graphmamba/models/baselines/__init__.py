"""The models that GraphMamba is compared with."""
