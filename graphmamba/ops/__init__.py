"""Operators: each has a plain torch reference and fused kernels."""

from graphmamba.ops.scan import selective_scan

__all__ = ["selective_scan"]
