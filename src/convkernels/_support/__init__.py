"""Plumbing that both halves share: checks, files, threads, progress and where work runs."""
