#include "bindings/arrays.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/exponential.hpp"
#include "linalg/lanczos.hpp"
#include "linalg/product.hpp"
#include "linalg/qr.hpp"

namespace physkern::bindings {
namespace {

View view(const py::array& array) {
  constexpr Index size = sizeof(double);
  require(py::isinstance<py::array_t<double>>(array) && array.ndim() == 2, "expected a matrix of doubles");
  View matrix{static_cast<double*>(const_cast<void*>(array.data())), array.shape(0), array.shape(1),
              array.strides(0) / size, array.strides(1) / size};
  // NumPy gives any stride to an axis that has no second entry.
  if (matrix.rows <= 1 || matrix.cols == 0) matrix.row_stride = 1;
  if (matrix.cols <= 1) matrix.col_stride = matrix.column_major() ? matrix.rows : 1;
  require(matrix.row_stride == 1 || matrix.col_stride == 1, "a matrix must be contiguous along one axis");
  return matrix;
}

View view_output(const py::array& array) {
  require(array.writeable(), "the output is read-only");
  return view(array);
}

View square(View matrix) {
  require(matrix.rows == matrix.cols && matrix.column_major(), "expected a square, column-major matrix");
  return matrix;
}

void py_add_product(const py::array& c, double alpha, const py::array& a, const py::array& b, bool lower) {
  const View C = lower ? square(view_output(c)) : view_output(c), A = view(a), B = view(b);
  require(C.rows == A.rows && A.cols == B.rows && B.cols == C.cols, "the shapes of a product do not match");
  without_gil([&] { add_product(C, alpha, A, B, lower ? Part::lower : Part::all); });
}

void py_add_lower(const py::array& c, double alpha, const py::array& a) {
  const View C = square(view_output(c)), A = square(view(a));
  require(C.rows == A.rows, "the shapes of a sum do not match");
  without_gil([&] { add_lower(C, alpha, A); });
}

void py_mirror_lower(const py::array& a) {
  const View A = square(view_output(a));
  without_gil([&] { mirror_lower(A); });
}

bool py_cholesky(const py::array& a) {
  const View A = square(view_output(a));
  return without_gil([&] { return cholesky(A); });
}

void py_solve_triangular(const py::array& l, const py::array& b, bool transposed) {
  const View L = square(view(l)), B = view_output(b);
  require(L.rows == B.rows, "the right-hand sides do not match the factor");
  without_gil([&] { solve_triangular(L, B, transposed); });
}

void py_invert_from_factor(const py::array& l, const py::array& out) {
  const View L = square(view(l)), inverse = square(view_output(out));
  require(L.rows == inverse.rows, "the output does not match the factor");
  without_gil([&] { invert_from_factor(L, inverse); });
}

void py_add_rows_to_factor(const py::array& l, const py::array& b) {
  const View L = square(view_output(l)), B = view_output(b);
  require(B.column_major() && B.cols == L.rows, "the rows must be column-major, and match the factor");
  without_gil([&] { add_rows_to_factor(L, B); });
}

py::array py_exponential_gram(const Contiguous<double>& x, const Contiguous<double>& y, double rate, double scale) {
  ColumnMajor out({x.size(), y.size()});
  const View gram = view(out);
  without_gil([&] { exponential_gram(x.data(), y.data(), rate, scale, gram); });
  return out;
}

py::tuple py_largest_eigenpairs(const py::function& apply, Index size, Index count, Index max_vectors) {
  require(0 < count && count <= size, "count must be between 1 and the order of the operator");
  const SymmetricOperator call = [&](View in, View out) {
    const GilHeld held;
    const ColumnMajor result = apply(ColumnMajor({in.rows, in.cols}, in.data));
    require(result.ndim() == 2 && result.shape(0) == in.rows && result.shape(1) == in.cols, "a misshapen product");
    out.matrix() = view(result).matrix();
  };
  const Eigenpairs pairs = without_gil([&] { return largest_eigenpairs(call, size, count, max_vectors); });
  return py::make_tuple(py::array_t<double>(count, pairs.values.data()),
                        ColumnMajor({size, count}, pairs.vectors.data()));
}

}  // namespace

void bind_linalg(py::module_& module) {
  module.def("add_product", py_add_product);
  module.def("add_lower", py_add_lower);
  module.def("mirror_lower", py_mirror_lower);
  module.def("cholesky", py_cholesky);
  module.def("solve_triangular", py_solve_triangular);
  module.def("invert_from_factor", py_invert_from_factor);
  module.def("add_rows_to_factor", py_add_rows_to_factor);
  module.def("exponential_gram", py_exponential_gram);
  py::register_local_exception<NotConverged>(module, "NotConverged", PyExc_RuntimeError);
  module.def("largest_eigenpairs", py_largest_eigenpairs);
}

}  // namespace physkern::bindings
