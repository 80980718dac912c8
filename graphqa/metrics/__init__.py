"""Scores for answers and for rankings, as each data set's own scorer computes them."""

from graphqa.metrics.ranking import ranking_scores
from graphqa.metrics.scoring import example_scores, main_metric, score, score_predictions

__all__ = ["example_scores", "main_metric", "ranking_scores", "score", "score_predictions"]
