"""Fit the polynomials in convkernels/backends/coefficients.py, and print that file.

    python benchmarks/fit_polynomials.py > src/convkernels/backends/coefficients.py

Each is a weighted minimax fit, found by Lawson's iteration. The weight is whatever multiplies the
polynomial in its formula, so the error quoted is that of the finished term.
"""

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

NODES = (1 - np.cos(np.linspace(0, np.pi, 2002)[1:-1].astype(np.longdouble))) / 2  # in (0, 1)
ANGLE = 2 * np.arcsin(np.sqrt(NODES / 2))  # θ, where w = 1 − cos θ
PI = 4 * np.arctan(np.longdouble(1))

# name: what it is for, the variable, the term to fit, its weight, degrees for float32 and float64
FITS = {
    "RELU_VALUE": (
        "(sin θ − θ cos θ) / π = w^1.5 × P(w), for w = 1 − cos θ in [0, 1]",
        NODES,
        (np.sin(ANGLE) - ANGLE * np.cos(ANGLE)) / PI,
        NODES**1.5,
        (4, 13),
    ),
    "RELU_ANGLE": (
        "θ / π = √w × P(w), for w = 1 − cos θ in [0, 1]",
        NODES,
        ANGLE / PI,
        np.sqrt(NODES),
        (4, 14),  # only the NTK uses it, whose float32 errors near ρ = 1 are far larger
    ),
    "ARCTAN": (
        "arctan(t) / t = P(t²), for t in [−1, 1]",
        NODES,
        np.arctan(np.sqrt(NODES)) / np.sqrt(NODES),
        np.ones_like(NODES),
        (8, 17),
    ),
    "EXP2": (
        "2^f − 1 = f × P(f), for f in [−1, 0]",
        NODES - 1,
        np.expm1((NODES - 1) * np.log(np.longdouble(2))),
        NODES - 1,
        (5, 10),
    ),
}


def fit(x, term, weight, degree):
    """Coefficients from the constant upwards, and the largest error of weight × P(x)."""
    x, target, weight = (np.asarray(a, float) for a in (x, term / weight, np.abs(weight)))
    emphasis = np.ones_like(x)
    best = (np.inf, None)
    for _ in range(200):
        series = Chebyshev.fit(x, target, degree, w=weight * np.sqrt(emphasis))
        polynomial = series.convert(kind=Polynomial)
        error = np.abs(polynomial(x) - target) * weight
        best = min(best, (error.max(), polynomial.coef), key=lambda pair: pair[0])
        emphasis *= error / error.mean() + 1e-3
        emphasis /= emphasis.mean()
    return best[1], best[0]


def main():
    print('"""Polynomials, from the constant up. Written by benchmarks/fit_polynomials.py."""')
    for name, (purpose, x, term, weight, degrees) in FITS.items():
        print(f"\n# {purpose}\n{name} = {{")
        for dtype, degree in zip(("float32", "float64"), degrees, strict=True):
            coefficients, error = fit(x, term, weight, degree)
            print(f'    "{dtype}": (  # largest error {error:.0e}')
            print("".join(f"        {float(c)!r},\n" for c in coefficients), end="    ),\n")
        print("}")


if __name__ == "__main__":
    main()
