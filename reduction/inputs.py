"""What every estimator accepts: a sparse or dense document matrix, and one label or several a document."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import assert_all_finite
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from protodyn import ProtodynError

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # an Array or a SciPy sparse matrix, with a document in each row

if TYPE_CHECKING:  # scikit-learn carries no annotations, and strict mypy refuses an untyped base class

    class BaseEstimator:
        def __getattr__(self, name: str) -> Any: ...
        def __sklearn_tags__(self) -> Any: ...

    class ClassifierMixin: ...

    class ClassNamePrefixFeaturesOutMixin: ...

    class TransformerMixin: ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that takes sparse input."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class Classifier(ClassifierMixin, BaseEstimator):
    """A scikit-learn classifier that takes sparse input and label indicator matrices."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(frozen=True)
class Membership:
    """Which of n documents lie in which of p classes."""

    classes: Array  # the p labels; column numbers if an indicator matrix was given
    indicator: Matrix  # sparse, n x p, of zeros and ones
    multilabel: bool

    @property
    def sizes(self) -> Array:
        return np.bincount(self.indicator.indices, minlength=len(self.classes))

    def centroids(self, X: Matrix) -> Array:
        """The p x m class means, by one sparse product; zero for a class without documents."""
        averaging = self.indicator.T.tocsr()
        averaging.data /= np.repeat(self.sizes, self.sizes)
        return dense(averaging @ X)


def dense(product: Matrix) -> Array:
    return np.asarray(product.toarray() if sparse.issparse(product) else product)


def squared_lengths(X: Matrix) -> Array:
    return np.asarray((X.multiply(X) if sparse.issparse(X) else X * X).sum(axis=1)).ravel()


@contextmanager
def refusing() -> Iterator[None]:
    """Pass on scikit-learn's complaints about input as this package's own error."""
    try:
        yield
    except ProtodynError:
        raise
    except ValueError as error:
        raise ProtodynError(str(error)) from error


def documents(estimator: Any, X: Any, *, fitting: bool = False) -> Matrix:
    """X as finite doubles, dense or in compressed rows, with the columns that `estimator` was fitted on."""
    if not fitting:
        check_is_fitted(estimator)
    with refusing():
        X = validate_data(estimator, X, accept_sparse="csr", dtype=np.float64, reset=fitting)
    if sparse.issparse(X) and not X.has_canonical_format:  # scikit-learn's norms misread a repeated entry
        X = X.copy()
        X.sum_duplicates()
    return X


def labelled_documents(estimator: Any, X: Any, y: Any) -> tuple[Matrix, Membership]:
    X = documents(estimator, X, fitting=True)
    members = membership(y)
    if members.indicator.shape[0] != X.shape[0]:
        raise ProtodynError(f"there are {X.shape[0]} documents, but labels for {members.indicator.shape[0]}")
    return X, members


def membership(y: Any) -> Membership:
    """Read one label a document, or an n x p matrix of zeros and ones."""
    if y is None:
        raise ProtodynError("fitting requires y to be passed, but the target y is None; give the labels")
    try:
        labels = dense(y)
    except ValueError as error:
        raise ProtodynError("y has ragged rows; pass lists of labels through MultiLabelBinarizer") from error
    if labels.ndim == 2 and labels.shape[1] > 1:
        if labels.dtype.kind in "US" or not np.isin(labels, (0, 1)).all():
            raise ProtodynError("a matrix y may hold only 0 and 1; build it with MultiLabelBinarizer")
        members = Membership(np.arange(labels.shape[1]), sparse.csr_array(labels != 0, dtype=float), True)
    else:
        # NumPy turns a NaN in a list of strings into the label "nan", so a list is searched as given.
        if isinstance(y, list | tuple) or labels.dtype == object:
            _refuse_missing(np.asarray(y, dtype=object).ravel())
        with refusing():
            labels = column_or_1d(labels, warn=True)
            assert_all_finite(labels, input_name="y")
            try:
                classes, codes = np.unique(labels, return_inverse=True)
            except TypeError as error:
                raise ProtodynError("y mixes strings with other labels; make them all strings") from error
            if classes.dtype.kind not in "biuU":
                check_classification_targets(classes.repeat(2))  # twice, lest it warn of so many classes
        n = len(codes)
        indicator = sparse.csr_array((np.ones(n), codes, np.arange(n + 1)), shape=(n, len(classes)))
        members = Membership(classes, indicator, False)
    if (found := np.count_nonzero(members.sizes)) < 2:
        raise ProtodynError(f"the training documents are in {found} class; at least 2 classes are needed")
    return members


def _refuse_missing(labels: Array) -> None:
    try:
        missing = (labels != labels) | np.equal(labels, np.array(None))
    except TypeError as error:  # pandas.NA is neither equal nor unequal to anything
        raise ProtodynError("y has a missing label (NA); label that document or leave it out") from error
    if missing.any():
        raise ProtodynError(f"y[{missing.argmax()}] is NaN or None; label that document or leave it out")


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ProtodynError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)
