"""Results as files for people: a web page, and a CSV of predictions. Users' text stays text."""

from .page import render_page
from .table import prediction_columns, render_csv

__all__ = ["prediction_columns", "render_csv", "render_page"]
