"""The model file and the store of features, and the readers of their older versions."""
