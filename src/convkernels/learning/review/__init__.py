"""What can be said of a model and of its predictions: figures, advice and decisions."""
