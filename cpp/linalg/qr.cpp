#include "linalg/qr.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/product.hpp"

namespace physkern {
namespace {

using Eigen::MatrixXd;

constexpr Index kLeaf = 12, kPanel = 96;
constexpr Index kRows = 3072;  // a panel of this height stays in cache

// The reflections of a panel are I - [I; V] T [I; V]', with V left in the panel's columns of B.
// Applies their transpose to [top; bottom].
void reflect(View V, MatrixXd& T, View top, View bottom) {
  MatrixXd projected = top.transposed().matrix().transpose(), weights = MatrixXd::Zero(top.rows, top.cols);
  add_product(View::of(projected), 1, V.transposed(), bottom);
  add_product(View::of(weights), 1, View::of(T).transposed(), View::of(projected));
  top.transposed().matrix() -= weights.transpose();
  add_product(bottom, -1, V, View::of(weights));
}

// Zeroes B against the upper triangular, row-major R, and returns T.
MatrixXd factor_panel(View R, View B) {
  const Index n = R.rows;
  MatrixXd T = MatrixXd::Zero(n, n);
  if (n <= kLeaf) {
    auto V = B.matrix();
    for (Index j = 0; j < n; ++j) {
      const double corner = R(j, j), below = V.col(j).norm();
      if (below == 0) continue;
      R(j, j) = -std::copysign(std::hypot(corner, below), corner);
      T(j, j) = 1 - corner / R(j, j);
      V.col(j) /= corner - R(j, j);
      for (Index k = j + 1; k < n; ++k) {
        const double weight = T(j, j) * (R(j, k) + V.col(j).dot(V.col(k)));
        R(j, k) -= weight;
        V.col(k) -= weight * V.col(j);
      }
      for (Index k = 0; k < j; ++k) T.col(j).head(j) -= T(j, j) * V.col(k).dot(V.col(j)) * T.col(k).head(j);
    }
    return T;
  }
  const Index h = round_up(n / 2, kLeaf / 2), rest = n - h;
  const View left = B.middle_cols(0, h), right = B.middle_cols(h, rest);
  MatrixXd first = factor_panel(R.block(0, 0, h, h), left), overlap = MatrixXd::Zero(h, rest);
  reflect(left, first, R.block(0, h, h, rest), right);
  const MatrixXd second = factor_panel(R.block(h, h, rest, rest), right);
  add_product(View::of(overlap), 1, left.transposed(), right);
  T << first, -first * overlap * second, MatrixXd::Zero(rest, h), second;
  return T;
}

}  // namespace

void add_rows_to_factor(View L, View B) {
  const View R = L.transposed();
  const Index n = L.rows, step = ceil_div(B.rows, std::max<Index>(1, ceil_div(B.rows, kRows)));
  const Index panel = n < 8 * kPanel ? kPanel / 2 : kPanel;
  for (Index top = 0; top < B.rows; top += step) {
    const View rows = B.middle_rows(top, std::min(step, B.rows - top));
    for (Index j = 0; j < n; j += panel) {
      const Index width = std::min(panel, n - j), rest = n - j - width;
      MatrixXd T = factor_panel(R.block(j, j, width, width), rows.middle_cols(j, width));
      reflect(rows.middle_cols(j, width), T, R.block(j, j + width, width, rest), rows.middle_cols(j + width, rest));
    }
  }
}

}  // namespace physkern
