"""Reviews a change to manifest files that another tool applies. Nothing here imports Pulumi."""

from nodeplan.review.planning import Request, review
from nodeplan.review.sides import Pair, settle

__all__ = ["Pair", "Request", "review", "settle"]
