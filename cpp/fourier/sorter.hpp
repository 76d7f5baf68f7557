#pragma once

#include "fourier/cells.hpp"
#include "support/buffer.hpp"

namespace physkern {

// A counting sort of a slice of the rows by cell, so that vector lanes can run over the rows of one cell.
class SortedSlice {
 public:
  // A record holds a row's offsets, then its weight if rows have any, then its payload.
  enum class Payload { weighted_values, row_number };

  SortedSlice(const Rows& rows, const Axes& axes, Payload payload, Index capacity);

  // Replaces the contents by the rows [start, end). Row numbers count from `start`.
  void sort(const CellGrid& grid, Index start, Index end);

  Index fields() const { return fields_; }
  // The records of a cell are those in [begin(cell), begin(cell + 1)).
  Index begin(Index cell) const { return starts_[cell]; }
  // Writes field f of the records [first, first + count) at out + f stride.
  void unpack(Index first, Index count, double* out, Index stride) const;

  Totals totals;  // over all that was sorted

 private:
  const Rows& rows_;
  const Axes& axes_;
  Payload payload_;
  Index fields_;
  Buffer<double> records_, block_;
  std::vector<std::int32_t> starts_;
};

}  // namespace physkern
