"""Quantities are told from classes, and read as people write them."""

import numpy as np
import pytest

from convkernels.data import DataError, as_numbers
from convkernels.data.measurements import are_measurements, unit_of


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("12.5 kg|3kg|0|-1e2 KG", [12.5, 3, 0, -100]),
        ("1 day|2 days", [1, 2]),
        ("20 °C|−3,5°C", [20, -3.5]),
        ("900 sq ft|1,200 sq ft", [900, 1200]),
        ("12%|7.5 %", [12, 7.5]),
        ("$1,200|-$5|($7)", [1200, -5, -7]),
        ("1.234 €|12,50 €", [1234, 12.5]),
        ("1,234|2,5", [1.234, 2.5]),
        ("1,234|1,234,567|12,34,567", [1234, 1234567, 1234567]),
        ("1\u202f234,5|1'000", [1234.5, 1000]),
        ("1.234|5.678|.5|2.", [1.234, 5.678, 0.5, 2]),
        ("1.234|2", [1.234, 2]),
    ],
)
def test_formatted_numbers(cells, expected):
    assert as_numbers(np.array(cells.split("|"))).tolist() == expected


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ("1.5|<0.5|2", "row 1 is '<0.5'; write it as a number"),
        ("1|3-4|1e999", "row 1 is '3-4', row 2 is '1e999'"),
        ("1 kg|500 g|2 kg", r"row 1 is '500 g'; .*most have kg"),
        ("50%|0.5|20%", "row 1 is '0.5'; give all the same unit"),
        ("1,234|5,678", "row 0 is '1,234'.*decimals or for thousands"),
        ("987|1.234", "row 1 is '1.234'.*decimals or for thousands"),
    ],
)
def test_an_odd_cell_is_named(cells, message):
    with pytest.raises(DataError, match=message):
        as_numbers(np.array(cells.split("|")))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (range(20, 68), True),
        (range(48), True),
        ([f"{k / 4}" for k in range(15)] * 3 + ["<0.5"], True),
        ([*map(str, range(20, 40)), "<5", ">90"], True),
        ([f"{k} mm" for k in range(15)] * 9, True),
        ([f"{900 + 50 * k:,}" for k in range(15)] * 3, True),
        ([0.5, 1.7, 2.2, 3.9, 4.1], True),
        ([*range(20, 68)] * 3, None),
        ([*range(1, 48)] * 3, False),
        ([*range(1000, 1100, 7)] * 5, False),
        (range(10), False),
        (["0.5", "1.0", "1.5"] * 9, False),
        ([*map(str, range(48))], False),  # folders
        ([f"{k} {'abcdefghijklmno'[k]}" for k in range(15)], False),
        ([f"{k}{row}" for k in range(1, 13) for row in "ABC"] * 3, False),
    ],
)
def test_measurements_are_told_from_classes(labels, expected):
    assert are_measurements(np.array(labels)) is expected


@pytest.mark.parametrize(
    ("labels", "title", "unit"),
    [
        (["0", "0", "2 KG"], "", "kg"),
        ([1.5, 2], "Weight [kg]", "kg"),
        (["1 day"], "Age (days)", "day"),
        ([1, 2], "Age (days)", "day"),
        ([1, 2], "Count (2024)", ""),
    ],
)
def test_the_unit_comes_from_the_cells_or_the_title(labels, title, unit):
    assert unit_of(np.array(labels), title) == unit
