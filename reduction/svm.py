"""scikit-learn's support vector machines with the paper's kernels, one class against the rest."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC, LinearSVC
from sklearn.utils import gen_batches

from protodyn import ProtodynError
from protodyn.reduction.classifiers import Scorer
from protodyn.reduction.inputs import Array, Matrix, squared_lengths
from protodyn.reduction.matrices import gram, refuse_large_square

_OTHERS = 300  # documents beside a small class; a fit on fewer takes no less time


class SupportVectors(Scorer):
    """Kernel "linear", "poly" for (x.z + 1)^degree, or "rbf" for exp(-gamma |x - z|^2).

    It scores as OneVsRestClassifier does around LinearSVC or SVC, but all classes share one kernel matrix.
    """

    def __init__(self, kernel: str = "linear", C: float = 1.0, degree: int = 2, gamma: float = 1.0):
        self.kernel = kernel
        self.C = C
        self.degree = degree
        self.gamma = gamma

    def fit(self, X: Any, y: Any) -> Self:
        if self.kernel not in ("linear", "poly", "rbf"):
            raise ProtodynError(f"kernel must be 'linear', 'poly' or 'rbf', not {self.kernel!r}")
        X, members = self._learn_classes(X, y)
        n, linear = X.shape[0], self.kernel == "linear"
        if not linear:
            refuse_large_square(n, "a polynomial or RBF kernel", "choose the linear one")
        inputs = X if linear else self._kernel(X, X)
        weights = np.zeros((inputs.shape[1], len(self.classes_)))
        # A class that has no document, or every one, keeps this constant score.
        self.intercept_ = np.where(members.sizes > 0, 1.0, -1.0)
        inside = members.indicator.toarray().T > 0
        # With more terms than documents, LinearSVC solves the dual problem, which skips far documents itself.
        fit = self._near_margin if linear and n > X.shape[1] else self._machine
        for j in np.flatnonzero((members.sizes > 0) & (members.sizes < n)):
            machine = fit(inputs, inside[j])
            if linear:
                weights[:, j] = machine.coef_[0]
            else:
                weights[machine.support_, j] = machine.dual_coef_[0]
            self.intercept_[j] = machine.intercept_[0]
        support = weights.any(axis=1)
        self._support: Matrix = None if linear else X[support]
        self._weights: Array = weights if linear else weights[support]
        return self

    def _near_margin(self, X: Matrix, inside: Array) -> Any:
        """The same machine from fewer documents, since those beyond the margin have no say in it.

        It starts with the members and the documents most like them, and adds any that fall within the margin.
        """
        chosen, wanted = inside.copy(), _OTHERS + inside.sum()
        margins = X @ (X.T @ (inside.mean() - inside))
        while 2 * (chosen.sum() + wanted) < len(inside):
            chosen[np.argpartition(np.where(chosen, np.inf, margins), wanted)[:wanted]] = True
            machine = self._machine(X[chosen], inside[chosen])
            margins = -(X @ machine.coef_[0] + machine.intercept_[0])
            if not (within := np.count_nonzero(margins[~chosen] < 1)):
                return machine
            wanted = min(2 * within + _OTHERS // 4, chosen.sum())
        return self._machine(X, inside)

    def _machine(self, inputs: Matrix, inside: Array) -> Any:
        if self.kernel == "linear":
            machine = LinearSVC(C=self.C, random_state=0, max_iter=100_000)
        else:  # without a limit, a stiff problem runs for days
            machine = SVC(C=self.C, kernel="precomputed", max_iter=10_000_000)
        with config_context(assume_finite=True, skip_parameter_validation=True), warnings.catch_warnings():
            warnings.simplefilter("error", ConvergenceWarning)
            try:
                return machine.fit(inputs, inside)
            except ConvergenceWarning as error:
                remedy = "a lower degree or a smaller C" if self.kernel == "poly" else "a smaller C"
                raise ProtodynError(f"the {self.kernel} SVM does not converge; choose {remedy}") from error

    def _kernel(self, X: Matrix, Z: Matrix) -> Array:
        K = gram(X, Z)
        if self.kernel == "poly":
            K += 1
            if self.degree * np.log10(K.max(initial=1)) > 30:  # libsvm keeps kernels in single precision
                raise ProtodynError(f"a kernel of degree {self.degree} overflows here; choose a lower degree")
            K **= self.degree
            return K
        K *= 2 * self.gamma
        K -= self.gamma * squared_lengths(X)[:, None]
        K -= self.gamma * squared_lengths(Z)
        return np.asarray(np.exp(K, out=K))

    def _scores(self, X: Matrix) -> Array:
        if self._support is None:
            return np.asarray(X @ self._weights + self.intercept_)
        bands = [
            self._kernel(X[band], self._support) @ self._weights for band in gen_batches(X.shape[0], 1024)
        ]
        return np.asarray(np.vstack(bands) + self.intercept_)
