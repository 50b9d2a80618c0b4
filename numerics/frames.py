"""Coordinates in which the ODEs lose no digits.

Each vector is split as X B + remainder, and P holds the overlaps of the remainders, so R = X T and
Q = P + X T X'. A student's small angle to its teacher is then carried directly. For prototypes the vectors
are one of them, the anchor, and the differences from it, so a small gap is carried directly too.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import sympy
from numpy.typing import NDArray
from sympy import Expr, Matrix, Symbol

from protodyn.theory.process import Process


@dataclass(frozen=True)
class Frame:
    process: Process
    anchor: int | None = 0  # None keeps the prototypes themselves, so a slow one's rates keep their digits

    @cached_property
    def L(self) -> NDArray[np.int64]:
        """Vector i of the frame is sum_k L_ik w_k."""
        L = np.eye(self.process.K, dtype=np.int64)
        if self.process.attracts and self.anchor is not None:
            L[np.arange(self.process.K) != self.anchor, self.anchor] = -1
        return L

    @cached_property
    def inverse(self) -> NDArray[np.int64]:
        return np.abs(self.L)

    @cached_property
    def X(self) -> Matrix:
        return Matrix(self.process.K, self.process.M, lambda i, m: Symbol(f"X_{i}_{m}_", real=True))

    @cached_property
    def P(self) -> Matrix:
        K = self.process.K
        return Matrix(K, K, lambda i, j: Symbol(f"P_{min(i, j)}_{max(i, j)}_", real=True))

    @cached_property
    def state(self) -> tuple[Symbol, ...]:
        return self.flat(self.X, self.P)

    @cached_property
    def planar(self) -> Matrix:
        """X T X', the overlaps of the parts in the B plane."""
        return self.X * self.process.T * self.X.T

    @cached_property
    def overlaps(self) -> dict[Symbol, Expr]:
        """R and Q in the frame's coordinates."""
        inverse, space = Matrix(self.inverse), self.process.space
        values = self.flat(inverse * self.X * self.process.T, inverse * (self.P + self.planar) * inverse.T)
        return dict(zip(space.order_parameters, map(sympy.expand_mul, values), strict=True))

    def flat(self, X: Matrix, P: Matrix) -> tuple[Expr, ...]:
        """X row by row, then the upper triangle of P: the order of the state."""
        return (*X, *(P[pair] for pair in self.process.space.pairs))

    def enter(self, R: NDArray[Any], Q: NDArray[Any], T: NDArray[Any]) -> NDArray[Any]:
        """The state with these overlaps. Arrays hold floats, with any axes in front, or sympy numbers."""
        inverse = np.array(Matrix(T).pinv()) if T.dtype == object else np.linalg.pinv(T, hermitian=True)
        R, Q = self.L @ R, self.L @ Q @ self.L.T
        X = R @ inverse
        return self.pack(X, Q - X @ np.swapaxes(R, -1, -2))

    def pack(self, X: NDArray[Any], P: NDArray[Any]) -> NDArray[Any]:
        """`flat`, for arrays with any axes in front."""
        return np.concatenate([X.reshape(*X.shape[:-2], -1), P[..., *np.triu_indices(self.process.K)]], -1)

    def unpack(self, y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """X and P of one state."""
        K, M = self.process.K, self.process.M
        P = np.zeros((K, K), y.dtype)
        P[np.triu_indices(K)] = P.T[np.triu_indices(K)] = y[K * M :]
        return y[: K * M].reshape(K, M), P
