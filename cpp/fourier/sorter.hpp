#pragma once

#include "fourier/cells.hpp"
#include "support/buffer.hpp"

namespace physkern {

// A slice of the rows sorted by cell, so that vector lanes can run over the rows of one cell. The rows are read once:
// each cell takes pages from a pool as it fills them, and only the pages are then put in order.
class SortedSlice {
 public:
  // A record holds a row's offsets, then its weight if rows have any, then its payload.
  enum class Payload { weighted_values, row_number };

  SortedSlice(const Rows& rows, const Axes& axes, Payload payload, const CellGrid& grid, Index capacity);

  // Replaces the contents by the rows [start, end). Row numbers count from `start`.
  void sort(Index start, Index end);

  Index rows_before(Index cell) const { return rows_before_[cell]; }
  Index rows_in(Index cell) const { return rows_before_[cell + 1] - rows_before_[cell]; }
  // Writes field f of a cell's records [first, first + count) at out + f stride.
  void unpack(Index cell, Index first, Index count, double* out, Index stride) const;

  Totals totals;  // over all that was sorted

 private:
  void order_pages();

  const Rows& rows_;
  const Axes& axes_;
  const CellGrid& grid_;
  Payload payload_;
  Index fields_;
  int page_bits_;  // a page holds 2^page_bits_ records
  Buffer<double> records_, block_;
  std::vector<std::int32_t> owners_, pages_;                        // each page's cell; the pages in order of cell
  std::vector<std::int32_t> cursors_, rows_before_, pages_before_;  // per cell
};

}  // namespace physkern
