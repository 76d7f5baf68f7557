"""The kernel view: Gram matrices, solvers in sample space, and spectra."""

from physkern.kernels.closed_form import ClosedFormKernel
from physkern.kernels.dimension import effective_dimension, effective_dimension_path
from physkern.kernels.fourier import PhysicsInformedKernel
from physkern.kernels.regressor import KernelRegressor
from physkern.kernels.spectra import Spectrum, spectrum

__all__ = [
    "ClosedFormKernel",
    "KernelRegressor",
    "PhysicsInformedKernel",
    "Spectrum",
    "effective_dimension",
    "effective_dimension_path",
    "spectrum",
]
