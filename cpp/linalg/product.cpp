// A blocked product in which threads share one packed copy of B. Products of Eigen blocks pack it again for every tile,
// which costs a quarter of the speed at tiles small enough to balance, and its kernel is a tenth slower than this one.
#include "linalg/product.hpp"

#include <algorithm>

#include "support/buffer.hpp"
#include "support/lanes.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

// A register tile of C, which with its operands fills the 16 or 32 vector registers.
constexpr int kVectors = 3, kTall = kVectors * kWidth, kWide = kWidth == 8 ? 8 : 4;
constexpr Index kHeight = 96, kDepth = 384, kTileWidth = 192;  // a packed tile of A stays in the second-level cache
constexpr Index kTaskWidth = 8 * kTileWidth;
constexpr Index kPackedValues = 1 << 20;

// Strips of `Size` rows, each stored column after column and padded with zeros.
template <int Size>
void pack(double* __restrict to, View A) {
  const Index whole = A.rows / Size * Size;
  if (A.column_major()) {
    for (Index first = 0; first < A.cols; first += 8)
      for (Index i = 0; i < whole; i += Size)
        for (Index k = first; k < std::min(A.cols, first + 8); ++k)
          for (int r = 0; r < Size; r += kWidth) {
            prefetch(&A(i + r, std::min(k + 8, A.cols - 1)));  // columns are too short for the processor to foresee
            Lanes::load(&A(i + r, k)).store(to + i * A.cols + k * Size + r);
          }
  } else {
    for (Index i = 0; i < whole; i += kWidth) {
      double* strip = to + i / Size * Size * A.cols + i % Size;
      Index k = 0;
      for (Lanes square[kWidth]; k + kWidth <= A.cols; k += kWidth) {
        for (int r = 0; r < kWidth; ++r) square[r] = Lanes::load(&A(i + r, k));
        transpose(square);
        for (int c = 0; c < kWidth; ++c) square[c].store(strip + (k + c) * Size);
      }
      for (; k < A.cols; ++k)
        for (int r = 0; r < kWidth; ++r) strip[k * Size + r] = A(i + r, k);
    }
  }
  if (whole < A.rows)
    for (Index k = 0; k < A.cols; ++k)
      for (Index r = 0; r < Size; ++r) to[whole * A.cols + k * Size + r] = whole + r < A.rows ? A(whole + r, k) : 0;
}

// C += alpha A B for one packed strip of each. C may be smaller than the tile.
EIGEN_DONT_INLINE void add_tile(View C, double alpha, const double* a, const double* b, Index depth) {
  Lanes sums[kWide][kVectors];
  for (int j = 0; j < kWide; ++j)
    for (int v = 0; v < kVectors; ++v) sums[j][v] = Lanes::zero();
  for (Index j = 0; j < C.cols; ++j)
    for (Index i : {Index{0}, C.rows / 2, C.rows - 1}) prefetch(&C(i, j));
  for (const double* end = b + depth * kWide; b < end; a += kTall, b += kWide) {
    Lanes column[kVectors];
    for (int v = 0; v < kVectors; ++v) column[v] = Lanes::load(a + v * kWidth);
    for (int j = 0; j < kWide; ++j)
      for (int v = 0; v < kVectors; ++v) sums[j][v] = mul_add(column[v], Lanes::all(b[j]), sums[j][v]);
  }
  double tile[kWide][kTall];
  for (int j = 0; j < kWide; ++j)
    for (int v = 0; v < kVectors; ++v) (sums[j][v] * Lanes::all(alpha)).store(&tile[j][v * kWidth]);
  for (Index j = 0; j < C.cols; ++j) {
    double* out = &C(0, j);
    if (C.rows == kTall) {
      for (int i = 0; i < kTall; i += kWidth) Lanes::load(&tile[j][i]).add_to(out + i);
    } else {
      for (Index i = 0; i < C.rows; ++i) out[i] += tile[j][i];
    }
  }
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

  const Index depth = round_up(ceil_div(A.cols, ceil_div(A.cols, kDepth)), 8);  // even, since each is a sweep of C
  const int threads = threads_for(static_cast<double>(C.rows * A.cols) * static_cast<double>(C.cols + 8) / 8);
  const Index tiles = ceil_div(C.cols, kTileWidth), tile_size = depth * round_up(std::min(kTileWidth, C.cols), 8);
  const Index chunks = std::clamp<Index>(kPackedValues / (tiles * tile_size), 1, ceil_div(A.cols, depth));
  const Index row_tiles = ceil_div(C.rows, kHeight);
  const Index task_width = row_tiles < 4 * threads && threads > 1 ? kTileWidth : kTaskWidth;
  const Index groups = ceil_div(C.cols, task_width);
  // Kept between calls, since mapping fresh pages would cost as much as a small product.
  thread_local Buffer<double> kept(kPackedValues);
  const Buffer<double> larger(chunks * tiles * tile_size > kPackedValues ? tiles * tile_size : 0);
  double* const right = larger.data() ? larger.data() : kept.data();

  for (Index start = 0; start < A.cols; start += chunks * depth) {
    const Index end = std::min(A.cols, start + chunks * depth);
    parallel_for(ceil_div(end - start, depth) * tiles, threads, [&](Index task, int) {
      const Index k = start + task / tiles * depth, j = task % tiles * kTileWidth;
      const View tile = B.block(k, j, std::min(depth, end - k), std::min(kTileWidth, C.cols - j));
      pack<kWide>(right + task * tile_size, tile.transposed());
    });
    parallel_for(row_tiles * groups, threads, [&](Index task, int) {
      // The last rows of a triangle are the longest tasks, so they go first.
      const Index i = (row_tiles - 1 - task % row_tiles) * kHeight, height = std::min(kHeight, C.rows - i);
      const Index first = task / row_tiles * task_width;
      const Index last = std::min({C.cols, first + task_width, part == Part::lower ? i + height : C.cols});
      thread_local Buffer<double> left(kHeight * kDepth);
      for (Index k = start; k < end && first < last; k += depth) {
        const View tile = A.block(i, k, height, std::min(depth, end - k));
        pack<kTall>(left.data(), tile);
        for (Index j = first; j < last; j += kWide) {
          const double* strip =
              right + ((k - start) / depth * tiles + j / kTileWidth) * tile_size + j % kTileWidth * tile.cols;
          for (Index r = part == Part::lower ? std::max<Index>(0, j - i) / kTall * kTall : 0; r < height; r += kTall)
            add_tile(C.block(i + r, j, std::min<Index>(kTall, height - r), std::min<Index>(kWide, last - j)), alpha,
                     &left[r * tile.cols], strip, tile.cols);
        }
      }
    });
  }
}

void add_lower(View C, double alpha, View A) {
  constexpr Index kTile = 16;
  const int threads = threads_for(static_cast<double>(C.rows * C.rows) / 2);
  parallel_for(ceil_div(C.cols, kTile), threads, [&](Index task, int) {
    for (Index j = task * kTile; j < std::min(C.cols, (task + 1) * kTile); ++j)
      Eigen::VectorXd::Map(&C(j, j), C.rows - j) += alpha * Eigen::VectorXd::Map(&A(j, j), C.rows - j);
  });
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
