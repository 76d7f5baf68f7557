#include "bindings/arrays.hpp"
#include "fourier/assembly.hpp"
#include "fourier/damped.hpp"
#include "fourier/direct.hpp"
#include "fourier/series.hpp"
#include "fourier/sums.hpp"

namespace physkern::bindings {
namespace {

using Columns = std::vector<py::array>;
using Weights = std::optional<py::array>;

Column view_column(const py::array& array, Index count) {
  require(array.ndim() == 1 && array.shape(0) == count, "columns must be vectors of one length");
  const auto as = [&](Column::Type type) {
    return Column{static_cast<const char*>(array.data()), array.strides(0), type};
  };
  if (py::isinstance<py::array_t<double>>(array)) return as(Column::Type::float64);
  if (py::isinstance<py::array_t<float>>(array)) return as(Column::Type::float32);
  if (py::isinstance<py::array_t<std::int64_t>>(array)) return as(Column::Type::int64);
  require(py::isinstance<py::array_t<std::int32_t>>(array), "a column has a type that the core cannot read");
  return as(Column::Type::int32);
}

Rows view_rows(const Columns& x, const Weights& weights = {}, const Columns& y = {}, std::vector<double> shift = {}) {
  require(!x.empty() && x[0].size() > 0 && y.size() == shift.size(), "rows need a point, and a shift for each target");
  Rows rows{x[0].size(), {}, {}, {}, std::move(shift)};
  for (const auto& column : x) rows.x.push_back(view_column(column, rows.count));
  for (const auto& column : y) rows.y.push_back(view_column(column, rows.count));
  if (weights) rows.weight = view_column(*weights, rows.count);
  return rows;
}

// A row of (center, period, lower, upper, wraps) per axis.
Axes view_axes(const Contiguous<double>& table, const Rows& rows) {
  require(table.ndim() == 2 && table.shape(0) == rows.dimension() && table.shape(1) == 5, "axes must be d x 5");
  Axes axes;
  for (const double* a = table.data(); a < table.data() + table.size(); a += 5) {
    axes.push_back({a[0], a[1], a[2], a[3], a[4] != 0});
    require(a[1] > 0 && (a[4] != 0 || (a[2] <= a[3] && a[3] - a[2] <= a[1])), "a window must fit in its period");
  }
  return axes;
}

Frequencies view_frequencies(const Contiguous<Index>& k, const Rows& rows) {
  require(k.ndim() == 2 && k.shape(0) > 0 && k.shape(1) == rows.dimension(), "frequencies must be H x d");
  return {k.data(), k.shape(0), k.shape(1)};
}

std::vector<Index> box_shape(std::vector<Index> leading, const std::vector<Index>& modes) {
  for (Index m : modes) leading.push_back(2 * m + 1);
  return leading;
}

py::tuple py_bounds(const Columns& x, const Weights& weights) {
  const Rows rows = view_rows(x, weights);
  py::array_t<double> lower(rows.dimension()), upper(rows.dimension());
  without_gil([&] { bounds(rows, lower.mutable_data(), upper.mutable_data()); });
  return py::make_tuple(lower, upper);
}

py::tuple py_fourier_sums(const Columns& x, const Contiguous<double>& table, const Weights& weights, const Columns& y,
                          const std::vector<double>& shift, const std::vector<Index>& weight_modes,
                          const std::vector<Index>& value_modes, double tolerance) {
  require(weight_modes.size() == x.size() && value_modes.size() == x.size(), "modes must have one entry per axis");
  const Rows rows = view_rows(x, weights, y, shift);
  const Axes axes = view_axes(table, rows);
  py::array_t<Complex> of_weights(box_shape({}, weight_modes)), of_values(box_shape({rows.targets()}, value_modes));
  const Totals totals = without_gil([&] {
    return fourier_sums(rows, axes, weight_modes, value_modes, tolerance, of_weights.mutable_data(),
                        of_values.mutable_data());
  });
  return py::make_tuple(of_weights, of_values, totals.rows, totals.weight, totals.squares);
}

py::array py_evaluate(const Columns& x, const Contiguous<double>& table, const Contiguous<Index>& k,
                      const Contiguous<Complex>& coefficients, double tolerance) {
  const Rows rows = view_rows(x);
  const Axes axes = view_axes(table, rows);
  const Frequencies frequencies = view_frequencies(k, rows);
  require(coefficients.ndim() == 2 && coefficients.shape(0) == k.shape(0), "coefficients must be H x series");
  const Index series = coefficients.shape(1);
  py::array_t<double> out({rows.count, series});
  without_gil(
      [&] { evaluate_series(rows, axes, frequencies, coefficients.data(), series, tolerance, out.mutable_data()); });
  return out;
}

py::array py_features(const Columns& x, const Contiguous<double>& table, const Contiguous<Index>& k,
                      const Contiguous<Complex>& symbol) {
  const Rows rows = view_rows(x);
  const Axes axes = view_axes(table, rows);
  const Frequencies frequencies = view_frequencies(k, rows);
  require(symbol.size() == frequencies.rows(), "the symbol must have one value per frequency");
  ColumnMajor out({rows.count, 2 * frequencies.rows() - frequencies.row(0).isZero()});
  without_gil([&] { features(rows, axes, frequencies, symbol.data(), out.mutable_data()); });
  return out;
}

py::array py_damped_waves(const ColumnMajor& x, const py::array_t<Complex, py::array::f_style>& wavenumbers,
                          const Contiguous<double>& half_widths, const Contiguous<Complex>& symbol) {
  require(x.ndim() == 2 && wavenumbers.ndim() == 2 && x.shape(1) == wavenumbers.shape(1) &&
              half_widths.size() == x.shape(1) && symbol.size() == wavenumbers.shape(0),
          "points must be n x d, and wavenumbers H x d");
  ColumnMajor out({x.shape(0), 2 * symbol.size()});
  const auto points = Eigen::MatrixXd::Map(x.data(), x.shape(0), x.shape(1));
  const auto waves = Eigen::MatrixXcd::Map(wavenumbers.data(), symbol.size(), x.shape(1));
  without_gil([&] { damped_waves(points, waves, half_widths.data(), symbol.data(), out.mutable_data()); });
  return out;
}

using PyFactor = std::pair<Contiguous<Complex>, Contiguous<Index>>;
using PyTerm = std::tuple<Contiguous<Complex>, Contiguous<Complex>, std::vector<PyFactor>>;

py::array py_assemble(const std::vector<PyTerm>& given, Index frequencies, Index constants) {
  std::vector<FormTerm> terms;
  for (const auto& [left, right, factors] : given) {
    require(left.size() == frequencies && right.size() == frequencies && !factors.empty(), "a term is misshapen");
    terms.push_back({left.data(), right.data(), {}});
    for (const auto& [box, offsets] : factors) {
      const Index reach = Eigen::ArrayX<Index>::Map(offsets.data(), offsets.size()).abs().maxCoeff();
      require(offsets.size() == frequencies && 4 * reach < box.size(), "a transform does not reach twice the modes");
      terms.back().transform.push_back({box.data() + box.size() / 2, offsets.data()});
    }
  }
  ColumnMajor out({2 * frequencies - constants, 2 * frequencies - constants});
  without_gil([&] { assemble(terms, frequencies, constants, out.mutable_data()); });
  return out;
}

}  // namespace

void bind_fourier(py::module_& module) {
  py::register_local_exception<BadRow>(module, "BadRow", PyExc_ValueError);
  module.def("bounds", py_bounds);
  module.def("fourier_sums", py_fourier_sums);
  module.def("evaluate", py_evaluate);
  module.def("features", py_features);
  module.def("damped_waves", py_damped_waves);
  module.def("assemble", py_assemble);
}

}  // namespace physkern::bindings
