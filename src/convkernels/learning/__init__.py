"""The learner: from labelled pictures to a model, and to figures on how far to trust it."""
