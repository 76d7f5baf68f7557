// Views of NumPy arrays as the core's types. The Python package has already checked what users passed.
#pragma once

#include <pybind11/complex.h>
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "bindings/gil.hpp"
#include "support/types.hpp"

namespace physkern::bindings {

namespace py = pybind11;

template <class T>
using Contiguous = py::array_t<T, py::array::c_style | py::array::forcecast>;
using ColumnMajor = py::array_t<double, py::array::f_style>;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

void bind_fourier(py::module_& module);
void bind_linalg(py::module_& module);

}  // namespace physkern::bindings
