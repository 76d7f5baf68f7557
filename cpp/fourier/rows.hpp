// The caller's rows, read in place a block at a time, whatever their type and strides.
#pragma once

#include <optional>
#include <stdexcept>
#include <vector>

#include "support/lanes.hpp"

namespace physkern {

constexpr Index kBlock = 256;  // rows read at once: a few columns of them stay in the first-level cache

struct Column {
  enum class Type { float64, float32, int64, int32 };
  const char* data;
  Index stride;  // in bytes
  Type type;

  // What `read` should subtract so that entries near `value` keep their digits: zero, but for very large integers.
  double base_near(double value) const;
  // kBlock doubles: rows [start, start + count), then copies of the last. They are in place or in `scratch`.
  const double* read(Index start, Index count, double* scratch, double base = 0) const;
};

struct Rows {
  Index count = 0;
  std::vector<Column> x;
  std::optional<Column> weight;  // 1 if absent
  std::vector<Column> y;
  std::vector<double> shift;  // subtracted from each y

  Index dimension() const { return static_cast<Index>(x.size()); }
  Rows slice(Index start, Index size) const;
  const Column& last_column() const { return y.empty() ? x.back() : y.back(); }
  Index targets() const { return static_cast<Index>(y.size()); }
};

// One axis of the torus, whose angle is 2 pi (x - center) / period. Unless it wraps, rows must lie in [lower, upper].
struct Axis {
  double center, period, lower, upper;
  bool wraps;

  double origin() const { return wraps ? center - period / 2 : lower; }
};
using Axes = std::vector<Axis>;

// A row is out of range or not finite, or its weight is negative. Finding it is left to the caller's slow path.
struct BadRow : std::runtime_error {
  BadRow() : std::runtime_error("a row is out of range or not finite") {}
};

// The count of rows of non-zero weight, sum w, and sum w (y - shift)^2 for each target.
struct Totals {
  double rows = 0, weight = 0;
  std::vector<double> squares;

  explicit Totals(Index targets) : squares(targets) {}
  void add(const Totals& other);
};

// Fetches two columns of a later block while this one is worked on. A block's burst of reads is too short for the
// processor to learn from, and would otherwise wait on memory with nothing else to do.
struct Lookahead {
  const char *first, *second;
  Index first_stride, second_stride;

  void touch(Index row) const {
    prefetch(first + row * first_stride);
    prefetch(second + row * second_stride);
  }
};

// One thread's view of a block. Every array holds kBlock values; those past `count` have no weight.
class BlockReader {
 public:
  BlockReader(const Rows& rows, const Axes& axes);

  // Starts on the rows [start, start + count).
  void seek(Index start, Index count);
  // Cuts the period of axis j into `steps`, and writes each row's distance from the origin in steps. Throws BadRow.
  void positions(Index j, double steps, double* out);
  Lookahead lookahead(const Column& first, const Column& second) const;
  const double* weights() const { return weights_; }
  // Writes w (y - shift) for each target at out + t kBlock, and adds the block to `totals`. Throws BadRow.
  void weighted_values(double* out, Totals& totals);

 private:
  const Rows& rows_;
  const Axes& axes_;
  Index start_ = 0, count_ = 0;
  const double* weights_ = nullptr;
  bool some_weightless_ = false;
  alignas(64) double ones_[kBlock], weight_scratch_[kBlock], scratch_[kBlock];
};

// The least and greatest coordinate on each axis among rows of non-zero weight; NaN if one of them is not finite.
void bounds(const Rows& rows, double* lower, double* upper);

}  // namespace physkern
