"""scikit-learn's estimators, Pipelines and wrappers, and any other object with their methods."""

from harsanyi._models.libraries.sklearn.estimators import describe, numbers_groups

__all__ = ["describe", "numbers_groups"]
