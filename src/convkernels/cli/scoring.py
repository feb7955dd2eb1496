"""Scoring a saved model's predictions against the labels that came with the pictures."""

import warnings
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import numpy as np

    from ..data import Split
    from ..learning.model import Model

Scores = tuple[dict[str, Any], list[str]]  # entries for JSON, and remarks


def scored(model: "Model", chosen: "Split", title: str, columns: dict[str, list]) -> Scores:
    """Compare the table's first label or value with the label of each picture that has one.

    ``title`` is that of the labels' column.
    """
    import numpy as np

    from ..data import DataError, as_numbers
    from ..data.measurements import check_unit, unit_of

    if not (rows := chosen.has_label).any():
        return {}, []
    labels = np.array(chosen.known_labels[rows].tolist())
    if model.classes is not None:
        return _of_classes(model, labels, np.array(columns["label"])[rows])
    try:
        check_unit(unit_of(labels, title), getattr(model.task, "unit", ""))
        values = as_numbers(labels, chosen.names[rows])
    except DataError as error:
        warnings.warn(f"nothing is scored: {error}", stacklevel=2)
        return {}, []
    return _of_values(values, np.array(columns["value"])[rows])


def _of_classes(model: "Model", labels: "np.ndarray", predicted: "np.ndarray") -> Scores:
    import numpy as np

    from ..data.errors import listing

    classes = np.asarray(model.classes)
    spelt = model.task.spelt(labels).astype(str)
    is_known = np.isin(spelt, classes.astype(str))
    if not is_known.any():  # the folders are days or batches
        return {}, [f"Nothing is scored, since no class is called {listing(np.unique(spelt))}."]
    accuracy = float(np.mean(spelt == predicted.astype(str)))
    remarks = [f"{accuracy:.1%} of the {len(labels):,} predictions match the data's own labels."]
    if not is_known.all():
        remarks.append(f"The model lacks these classes: {listing(np.unique(spelt[~is_known]))}.")
    return {"accuracy": accuracy, "scored": len(labels)}, remarks


def _of_values(values: "np.ndarray", predicted: "np.ndarray") -> Scores:
    import numpy as np

    errors = predicted - values
    figures = {"mae": float(np.abs(errors).mean()), "rmse": float(np.sqrt(np.mean(errors**2)))}
    remark = (
        f"Against the {len(values):,} labels, the mean absolute error is {figures['mae']:.4g}, "
        f"and the root mean square error {figures['rmse']:.4g}."
    )
    if values.var() > 0:
        figures["r2"] = float(1 - np.mean(errors**2) / values.var())
    return figures | {"scored": len(values)}, [remark]
