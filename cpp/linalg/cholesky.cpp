#include "linalg/cholesky.hpp"

#include <Eigen/Cholesky>
#include <algorithm>

#include "linalg/product.hpp"
#include "support/buffer.hpp"
#include "support/lanes.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

constexpr Index kLeaf = 48;  // a multiple of the product kernel's height in every instruction set
constexpr Index kStripOrder = 8 * kLeaf;

Index split(Index n) { return round_up(n / 2, n > 4 * kLeaf ? 2 * kLeaf : kLeaf); }

// Substitution, with vector lanes over N kWidth of the right-hand sides at a time.
template <int N>
void substitute(View L, View B, bool transposed) {
  const Index n = L.rows;
  if (transposed) {  // L' read from its far corner is lower triangular
    L = {&L(n - 1, n - 1), n, n, -L.col_stride, -L.row_stride};
    B = {&B(n - 1, 0), n, B.cols, -B.row_stride, B.col_stride};
  }
  alignas(64) double x[kLeaf][N * kWidth], reciprocal[kLeaf];
  for (Index i = 0; i < n; ++i) reciprocal[i] = 1 / L(i, i);
  for (Index first = 0; first < B.cols; first += N * kWidth) {
    const Index count = std::min<Index>(N * kWidth, B.cols - first);
    for (Index i = 0; i < n; ++i) {
      for (Index j = 0; j < count; ++j) x[i][j] = B(i, first + j);
      std::fill(x[i] + count, x[i] + N * kWidth, 0.0);
    }
    for (Index i = 0; i < n; ++i) {
      Lanes sum[N];
      for (int v = 0; v < N; ++v) sum[v] = Lanes::load(x[i] + v * kWidth);
      for (Index k = 0; k < i; ++k)
        for (int v = 0; v < N; ++v) sum[v] = sub_mul(Lanes::all(L(i, k)), Lanes::load(x[k] + v * kWidth), sum[v]);
      for (int v = 0; v < N; ++v) (sum[v] * Lanes::all(reciprocal[i])).store(x[i] + v * kWidth);
    }
    for (Index i = 0; i < n; ++i)
      for (Index j = 0; j < count; ++j) B(i, first + j) = x[i][j];
  }
}

}  // namespace

void solve_triangular(View L, View B, bool transposed) {
  const Index n = L.rows;
  if (n == 0) return;
  // Strips of right-hand sides need no barrier between them, and stay in their own core's cache. Under a small
  // triangle they are narrow. Under a large one, each thread takes one, if that is wide enough to repay packing L.
  const int threads = threads_for(static_cast<double>(n * n * B.cols) / 8);
  Index step = B.cols;
  if (n <= kStripOrder) {
    if (B.cols > 4 * kLeaf || threads > 1) step = B.cols > 16 * kLeaf * threads ? 4 * kLeaf : 2 * kLeaf;
  } else if (B.cols >= 4 * kLeaf * threads) {
    step = round_up(ceil_div(B.cols, threads), kLeaf / 2);
  }
  if (step < B.cols) {
    return parallel_for(ceil_div(B.cols, step), threads, [&](Index task, int) {
      solve_triangular(L, B.middle_cols(task * step, std::min(step, B.cols - task * step)), transposed);
    });
  }
  if (n <= kLeaf) return B.cols <= 2 * kWidth ? substitute<2>(L, B, transposed) : substitute<8>(L, B, transposed);

  const Index h = split(n), rest = n - h;
  const View top = B.middle_rows(0, h), bottom = B.middle_rows(h, rest), below = L.block(h, 0, rest, h);
  if (transposed) {
    solve_triangular(L.block(h, h, rest, rest), bottom, true);
    add_product(top, -1, below.transposed(), bottom);
    solve_triangular(L.block(0, 0, h, h), top, true);
  } else {
    solve_triangular(L.block(0, 0, h, h), top, false);
    add_product(bottom, -1, below, top);
    solve_triangular(L.block(h, h, rest, rest), bottom, false);
  }
}

bool cholesky(View A) {
  const Index n = A.rows;
  if (n <= kLeaf) {
    auto leaf = A.matrix();
    return Eigen::LLT<Eigen::Ref<Eigen::MatrixXd>>(leaf).info() == Eigen::Success && leaf.diagonal().allFinite();
  }
  const Index h = split(n), rest = n - h;
  const View corner = A.block(0, 0, h, h), below = A.block(h, 0, rest, h), trailing = A.block(h, h, rest, rest);
  if (!cholesky(corner)) return false;
  solve_triangular(corner, below.transposed(), false);
  add_product(trailing, -1, below, below.transposed(), Part::lower);
  return cholesky(trailing);
}

// As U U' with U = L'^-1, so that each column of U errs only along directions that L nearly annihilates. Solving for
// columns of the inverse itself and mirroring them loses sqrt(condition) more in a trace against another form.
void invert_from_factor(View L, View inverse) {
  const Index n = L.rows, step = n < 16 * kLeaf ? kLeaf : 2 * kLeaf, blocks = ceil_div(n, step);
  const int threads = threads_for(static_cast<double>(n * n * n) / 16);
  const Buffer<double> storage(n * n);
  const View U{storage.data(), n, n, 1, n};
  parallel_for(blocks, threads, [&](Index task, int) {
    const Index first = (blocks - 1 - task) * step, end = std::min(n, first + step);
    const View columns = U.block(0, first, end, end - first);
    columns.matrix().setZero();
    columns.matrix().bottomRows(end - first).setIdentity();
    solve_triangular(L.block(0, 0, end, end), columns, true);
  });
  parallel_for(blocks, threads, [&](Index task, int) {
    const Index first = task * step, height = std::min(step, n - first), end = first + height;
    const View rows = inverse.block(first, 0, height, end);
    rows.matrix().setZero();
    add_product(rows, 1, U.block(first, first, height, n - first), U.block(0, first, end, n - first).transposed());
  });
}

}  // namespace physkern
