// The core against plain loops and Eigen, for processors on which there is no Python to test it from.
#include <cstdio>
#include <numbers>

#include "fourier/series.hpp"
#include "fourier/sums.hpp"
#include "linalg/cholesky.hpp"

using namespace physkern;

namespace {

Column column_of(const double* data) {
  return {reinterpret_cast<const char*>(data), sizeof(double), Column::Type::float64};
}

// The larger error of the sums and of a series, at the corner of a box of frequencies.
double fourier_error(Index dimension, Index count) {
  constexpr Index kModes = 3;
  const Eigen::MatrixXd table = Eigen::MatrixXd::Random(count, dimension + 1);
  Rows rows{count, {}, {}, {column_of(&table(0, dimension))}, {0.0}};
  Index size = 1;
  for (Index j = 0; j < dimension; ++j) {
    rows.x.push_back(column_of(&table(0, j)));
    size *= 2 * kModes + 1;
  }
  const Axes axes(dimension, Axis{0, 4, -1, 1, false});
  const std::vector<Index> modes(dimension, kModes);
  const Eigen::ArrayXd angles = kModes * std::numbers::pi / 2 * table.leftCols(dimension).rowwise().sum();
  const Eigen::ArrayXcd waves = (Complex(0, 1) * angles).exp();

  std::vector<Complex> of_weights(size), of_values(size);
  fourier_sums(rows, axes, modes, modes, 1e-12, of_weights.data(), of_values.data());
  const double sums_error = std::abs(of_weights.back() - waves.sum()) +
                            std::abs(of_values.back() - (waves * table.col(dimension).array()).sum());

  const Complex coefficient = 1;
  Eigen::ArrayXd values(count);
  evaluate_series(rows, axes, Frequencies(modes.data(), 1, dimension), &coefficient, 1, 1e-12, values.data());
  return std::max(sums_error / static_cast<double>(count), (values - waves.real()).abs().maxCoeff());
}

double cholesky_error(Index order) {
  const Eigen::MatrixXd root = Eigen::MatrixXd::Random(order, 2 * order);
  const Eigen::MatrixXd matrix = root * root.transpose();
  Eigen::MatrixXd factor = matrix;
  if (!cholesky(View::of(factor))) return 1;
  const Eigen::MatrixXd lower = factor.triangularView<Eigen::Lower>();
  return (lower * lower.transpose() - matrix).norm() / matrix.norm();
}

}  // namespace

int main() {
  bool right = cholesky_error(250) < 1e-14;
  for (Index dimension = 1; dimension <= 4; ++dimension)
    for (Index count : {50, 30'000}) right &= fourier_error(dimension, count) < 1e-10;
  std::puts(right ? "The core is right." : "The core is wrong.");
  return right ? 0 : 1;
}
