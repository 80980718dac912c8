from graphqa.metrics.significance import interval, paired_test

__all__ = ["interval", "paired_test"]
