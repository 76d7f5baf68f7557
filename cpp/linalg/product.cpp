// Eigen's product kernel, driven from here so that threads share one packed copy of B. Products of plain Eigen
// blocks pack it again for every tile, which costs a quarter of the speed at tiles small enough to balance.
#include "linalg/product.hpp"

#include <algorithm>

#include "support/buffer.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

namespace ei = Eigen::internal;
using Traits = ei::gebp_traits<double, double>;
using Output = ei::blas_data_mapper<double, Index, Eigen::ColMajor>;
template <int Order>
using Input = ei::const_blas_data_mapper<double, Index, Order>;

constexpr Index kHeight = 96, kDepth = 256, kTileWidth = 192;  // a packed tile of A stays in the second-level cache
constexpr Index kTaskWidth = 8 * kTileWidth;
constexpr Index kPackedValues = 1 << 20;

template <int Order>
void pack_left(double* to, View A) {
  ei::gemm_pack_lhs<double, Index, Input<Order>, Traits::mr, Traits::LhsProgress, Traits::LhsPacket4Packing, Order>()(
      to, Input<Order>(A.data, Order == Eigen::ColMajor ? A.col_stride : A.row_stride), A.cols, A.rows);
}

template <int Order>
void pack_right(double* to, View B) {
  ei::gemm_pack_rhs<double, Index, Input<Order>, Traits::nr, Order>()(
      to, Input<Order>(B.data, Order == Eigen::ColMajor ? B.col_stride : B.row_stride), B.rows, B.cols);
}

// Packing A would cost as much as multiplying it by one vector.
void add_vector_product(View c, double alpha, View A, View b) {
  const int threads = threads_for(static_cast<double>(A.rows * A.cols) / 2);
  const Index step = round_up(ceil_div(A.rows, threads), 8);
  const Eigen::VectorXd scaled = alpha * Eigen::VectorXd::NullaryExpr(b.rows, [&](Index i) { return b(i, 0); });
  parallel_for(ceil_div(A.rows, step), threads, [&](Index task, int) {
    const View rows = A.middle_rows(task * step, std::min(step, A.rows - task * step));
    auto out = Eigen::VectorXd::Map(&c(task * step, 0), rows.rows);
    if (A.column_major()) {
      out.noalias() += rows.matrix() * scaled;
    } else {
      out.noalias() += rows.transposed().matrix().transpose() * scaled;
    }
  });
}

}  // namespace

void add_product(View C, double alpha, View A, View B, Part part) {
  if (C.rows == 0 || C.cols == 0 || A.cols == 0) return;
  if (!C.column_major()) return add_product(C.transposed(), alpha, B.transposed(), A.transposed());
  if (C.cols == 1) return add_vector_product(C, alpha, A, B);

  const int threads = threads_for(static_cast<double>(C.rows * A.cols) * static_cast<double>(C.cols + 8) / 8);
  const Index tiles = ceil_div(C.cols, kTileWidth), tile_size = kDepth * round_up(std::min(kTileWidth, C.cols), 8);
  const Index chunks = std::clamp<Index>(kPackedValues / (tiles * tile_size), 1, ceil_div(A.cols, kDepth));
  const Index row_tiles = ceil_div(C.rows, kHeight);
  const Index task_width = row_tiles < 4 * threads && threads > 1 ? kTileWidth : kTaskWidth;
  const Index groups = ceil_div(C.cols, task_width);
  // Kept between calls, since mapping fresh pages would cost as much as a small product.
  thread_local Buffer<double> kept(kPackedValues);
  const Buffer<double> larger(chunks * tiles * tile_size > kPackedValues ? tiles * tile_size : 0);
  double* const right = larger.data() ? larger.data() : kept.data();

  for (Index start = 0; start < A.cols; start += chunks * kDepth) {
    const Index end = std::min(A.cols, start + chunks * kDepth);
    parallel_for(ceil_div(end - start, kDepth) * tiles, threads, [&](Index task, int) {
      const Index k = start + task / tiles * kDepth, j = task % tiles * kTileWidth;
      const View tile = B.block(k, j, std::min(kDepth, end - k), std::min(kTileWidth, C.cols - j));
      (B.column_major() ? pack_right<Eigen::ColMajor> : pack_right<Eigen::RowMajor>)(right + task * tile_size, tile);
    });
    parallel_for(row_tiles * groups, threads, [&](Index task, int) {
      // The last rows of a triangle are the longest tasks, so they go first.
      const Index i = (row_tiles - 1 - task % row_tiles) * kHeight, height = std::min(kHeight, C.rows - i);
      const Index first = task / row_tiles * task_width;
      const Index last = std::min({C.cols, first + task_width, part == Part::lower ? i + height : C.cols});
      thread_local Buffer<double> left(kHeight * kDepth);
      for (Index k = start; k < end && first < last; k += kDepth) {
        const View tile = A.block(i, k, height, std::min(kDepth, end - k));
        (A.column_major() ? pack_left<Eigen::ColMajor> : pack_left<Eigen::RowMajor>)(left.data(), tile);
        for (Index j = first; j < last; j += kTileWidth)
          ei::gebp_kernel<double, double, Index, Output, Traits::mr, Traits::nr>()(
              Output(&C(i, j), C.col_stride), left.data(),
              right + ((k - start) / kDepth * tiles + j / kTileWidth) * tile_size, height, tile.cols,
              std::min(kTileWidth, last - j), alpha);
      }
    });
  }
}

void mirror_lower(View A) {
  constexpr Index kTile = 32;
  parallel_for(ceil_div(A.rows, kTile), threads_for(static_cast<double>(A.rows * A.rows)), [&](Index task, int) {
    const Index first = task * kTile, last = std::min(A.rows, first + kTile);
    for (Index top = 0; top < last; top += kTile)
      for (Index j = first; j < last; ++j)
        for (Index i = top; i < std::min(j, top + kTile); ++i) A(i, j) = A(j, i);
  });
}

}  // namespace physkern
