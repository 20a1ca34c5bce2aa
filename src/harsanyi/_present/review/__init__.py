"""The page of a review: whether a model is additive, what interacts, and for which rows."""

from harsanyi._present.review.page import review_page

__all__ = ["review_page"]
