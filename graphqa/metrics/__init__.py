"""Scores for answers, as each data set's own scorer computes them."""

from graphqa.metrics.scoring import example_scores, main_metric, score, score_predictions

__all__ = ["example_scores", "main_metric", "score", "score_predictions"]
