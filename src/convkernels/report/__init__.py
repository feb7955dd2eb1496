"""Results as files for people: web pages, and a CSV of predictions. Users' text stays text."""

from .pages import evaluation_page, fit_page, prediction_page
from .table import render_csv

__all__ = ["evaluation_page", "fit_page", "prediction_page", "render_csv"]
