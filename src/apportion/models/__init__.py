"""From a model and a score to a game: one adapter for each kind of model."""
