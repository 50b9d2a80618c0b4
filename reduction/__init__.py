"""Dimension reduction and classification of text (Kim, Howland and Park, 2005).

Every name is a scikit-learn estimator. Documents are rows, and a sparse matrix stays sparse.
"""

from protodyn.reduction.classifiers import CentroidClassifier, NeighborsClassifier
from protodyn.reduction.discriminant import LDAGSVD
from protodyn.reduction.projections import LSI, Centroid, OrthogonalCentroid
from protodyn.reduction.thresholds import ThresholdClassifier
from protodyn.reduction.weights import TermWeights

__all__ = [
    "LDAGSVD",
    "LSI",
    "Centroid",
    "CentroidClassifier",
    "NeighborsClassifier",
    "OrthogonalCentroid",
    "TermWeights",
    "ThresholdClassifier",
]
