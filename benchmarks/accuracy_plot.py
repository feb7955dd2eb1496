"""Draws docs/images/linear-time.png from the CIFAR-10 rows of the table in docs/linear-time.md."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
MINUTES = {"minutes": 1, "hours": 60, "days": 1440, "years": 525_600}
ROW = re.compile(r"\| CIFAR-10, (.+?) \| (.+?) \| \**([\d.]+)%\** \| ([\d.]+) (\w+)")


def main():
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    rows = ROW.findall((DOCS / "linear-time.md").read_text("utf-8"))
    for images, method, accuracy, time, unit in rows:
        place, ours = (float(time) * MINUTES[unit], float(accuracy)), "auto" in method
        axes.plot(*place, "o", color="#2a7fba" if ours else "#5a6475", mfc=None if ours else "none")
        axes.annotate(
            f"{method.replace('`', '')}\n{images} images",
            place,
            (8 if ours else -8, -4),
            textcoords="offset points",
            ha="left" if ours else "right",
            va="center",
            fontsize=9,
        )
    axes.set(xscale="log", ylabel="Test accuracy, %", ylim=(72, 91))
    axes.set_xlabel("Time on two cores (estimated, for the published results)")
    axes.set_xticks(list(MINUTES.values()), ["a minute", "an hour", "a day", "a year"])
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images/linear-time.png", dpi=110)


if __name__ == "__main__":
    main()
