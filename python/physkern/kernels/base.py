"""What our kernels share as scikit-learn `Kernel`s."""

from abc import abstractmethod
from typing import Any

import numpy as np
from sklearn.gaussian_process.kernels import Kernel

from physkern.support.memory import require_memory
from physkern.support.rows import Rows
from physkern.support.tables import as_points, column_names


class FixedKernel(Kernel):
    """A kernel with no hyperparameters for a Gaussian process to tune. Multiply it by a constant for a free scale."""

    def __call__(self, X: Any, Y: Any = None, eval_gradient: bool = False) -> Any:
        """The Gram matrix K(X, Y), or the exactly symmetric K(X, X)."""
        if eval_gradient and Y is not None:
            raise ValueError("the gradient can be evaluated only when Y is None")
        left = self.read(X)
        right = None if Y is None or Y is X else self.read(Y, "Y")
        shape = len(left), len(left if right is None else right)
        require_memory(shape[0] * shape[1], f"a Gram matrix of {shape[0]:,} by {shape[1]:,}", "take it in blocks")
        gram = self._gram(left, right) if all(shape) else np.empty(shape)
        return (gram, np.empty((*shape, 0))) if eval_gradient else gram

    def is_stationary(self) -> bool:
        return False

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self.get_params().items())})"

    def read(self, X: Any, name: str = "X") -> Rows:
        """A user's points, checked against the kernel's axes."""
        rows = as_points(X, self.dimension, name)
        self.check(rows, column_names(X))
        return rows

    def check(self, rows: Rows, columns: tuple[str, ...] | None) -> None:
        if len(rows.x) != self.dimension:
            raise ValueError(f"{rows.name} has {len(rows.x)} columns, but the problem has {self.dimension} dimensions")

    @property
    @abstractmethod
    def dimension(self) -> int: ...

    @abstractmethod
    def _gram(self, left: Rows, right: Rows | None) -> np.ndarray: ...


def as_kernel(value: object) -> Kernel:
    if not isinstance(value, Kernel):
        raise ValueError(f"kernel must be a scikit-learn Kernel, such as a PhysicsInformedKernel, got {value!r}")
    return value
