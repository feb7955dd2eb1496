"""The experiments of both papers, at any size."""
