"""Multi-layer NMF of one domain: `data ~ hidden[l] @ atoms[l] @ ... @ atoms[0]` at every layer l."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamseg.algorithms.arrays import EPSILON, Matrix, normalize_rows


@dataclass
class Factorization:
    data: Matrix
    """(frames, dims), non-negative."""
    atoms: list[Matrix]
    """The dictionaries D, each (its width, the width of the layer before)."""
    hidden: list[Matrix]
    """The representations H, each (frames, its width)."""

    def compute_basis(self, layer: int) -> Matrix:
        """Return a layer's atoms in the space of the data."""
        return self.atoms[layer] @ self.compute_basis(layer - 1) if layer else self.atoms[0]

    def update_atoms(self, layer: int, other: Matrix, consistency: float) -> None:
        """Apply a multiplicative update to one dictionary, regularised towards the other domain's."""
        # Every deeper layer reconstructs the data through this dictionary too.
        total = self.hidden[-1]
        gram = total.T @ total
        for deeper in range(len(self.atoms) - 1, layer, -1):
            atoms, hidden = self.atoms[deeper], self.hidden[deeper - 1]
            total = total @ atoms + hidden
            gram = atoms.T @ gram @ atoms + hidden.T @ hidden
        atoms = self.atoms[layer]
        numerator, denominator = total.T @ self.data, gram @ self.compute_basis(layer)
        if layer:
            previous_basis = self.compute_basis(layer - 1).T
            numerator, denominator = numerator @ previous_basis, denominator @ previous_basis
        self.atoms[layer] = (
            atoms * (numerator + consistency * other) / (denominator + consistency * atoms + EPSILON)
        )

    def compute_hidden_gradient(self, layer: int) -> tuple[Matrix, Matrix]:
        """Return the negative and positive parts of the reconstruction error's gradient with respect to H."""
        compute_basis = self.compute_basis(layer)
        return 2 * (self.data @ compute_basis.T), self.hidden[layer] @ (2 * compute_basis @ compute_basis.T)


def train_initial_factors(
    source: Matrix, target: Matrix, widths: Sequence[int], iterations: int
) -> tuple[Factorization, Factorization]:
    """Factorise both domains together, layer by layer, so that their atoms correspond."""
    rows = np.vstack([source, target])
    atoms, hidden = [], []
    for width in widths:
        rows, dictionary = _fit_nmf(rows, width, iterations)
        atoms.append(dictionary)
        hidden.append(rows)
    source_count = len(source)
    return (
        Factorization(source, atoms, [layer[:source_count] for layer in hidden]),
        Factorization(target, list(atoms), [layer[source_count:] for layer in hidden]),
    )


def _fit_nmf(rows: Matrix, width: int, iterations: int) -> tuple[Matrix, Matrix]:
    # Evenly spaced rows give a deterministic initialisation. The offset lets zero entries grow.
    indices = np.linspace(0, len(rows) - 1, min(width, len(rows))).astype(int)
    atoms = normalize_rows(rows[indices] + 0.1 * rows.mean() + EPSILON)
    hidden = normalize_rows((rows @ atoms.T) ** 4) + 0.01
    for _ in range(iterations):
        hidden *= rows @ atoms.T / (hidden @ (atoms @ atoms.T) + EPSILON)
        atoms *= hidden.T @ rows / (hidden.T @ hidden @ atoms + EPSILON)
    return hidden * np.linalg.norm(atoms, axis=1), normalize_rows(atoms)
