#include "fourier/sorter.hpp"

#include <algorithm>
#include <numeric>

namespace physkern {
namespace {

// Calls body(fields), with a compile-time constant for the common record sizes.
template <class Body>
void with_fields(Index fields, Body body) {
  if (fields == 3) return body(std::integral_constant<Index, 3>{});
  if (fields == 4) return body(std::integral_constant<Index, 4>{});
  if (fields == 5) return body(std::integral_constant<Index, 5>{});
  body(fields);
}

}  // namespace

SortedSlice::SortedSlice(const Rows& rows, const Axes& axes, Payload payload, Index capacity)
    : totals(rows.targets()),
      rows_(rows),
      axes_(axes),
      payload_(payload),
      fields_(rows.dimension() + rows.weight.has_value() + (payload == Payload::row_number ? 1 : rows.targets())),
      records_(capacity * fields_),
      block_(kBlock * fields_) {}

void SortedSlice::sort(const CellGrid& grid, Index start, Index end) {
  BlockReader reader(rows_, axes_);
  alignas(64) std::int32_t cells[kBlock];
  double* const block = block_.data();
  double* const records = records_.data();

  // Counting at cell + 2 and filling from cell + 1 leaves each cell's start at its own index.
  starts_.assign(grid.size() + 3, 0);
  std::int32_t* const cursors = starts_.data() + 1;
  for (Index first = start; first < end; first += kBlock) {
    const Index count = std::min(kBlock, end - first);
    reader.seek(first, count);
    grid.locate(reader, cells, block);
    const Lookahead ahead = reader.lookahead(rows_.x[0], rows_.x.back());
    for (Index i = 0; i < count; ++i) {
      if (i % 2 == 0) ahead.touch(i);
      ++cursors[cells[i] + 1];
    }
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());

  for (Index first = start; first < end; first += kBlock) {
    const Index count = std::min(kBlock, end - first);
    reader.seek(first, count);
    grid.locate(reader, cells, block);
    const Lookahead ahead = reader.lookahead(rows_.x[0], rows_.last_column());
    for (Index i = 0; i < count; ++i) {
      if (i % 2 == 0) ahead.touch(i);
      cells[i] = cursors[cells[i]]++;
      prefetch(records + (cells[i] + 1) * fields_ - 1);
    }
    double* payload = block + rows_.dimension() * kBlock;
    if (rows_.weight) payload = std::copy_n(reader.weights(), kBlock, payload);
    if (payload_ == Payload::weighted_values) {
      reader.weighted_values(payload, totals);
    } else {
      for (int i = 0; i < kBlock; ++i) payload[i] = static_cast<int>(first - start) + i;
    }
    with_fields(fields_, [&](auto fields) {
      for (Index i = 0; i < count; ++i)
        for (Index f = 0; f < fields; ++f) records[cells[i] * fields + f] = block[f * kBlock + i];
    });
  }
}

void SortedSlice::unpack(Index first, Index count, double* __restrict out, Index stride) const {
  with_fields(fields_, [&](auto fields) {
    const double* __restrict record = records_.data() + first * fields;
    for (Index i = 0; i < count; ++i)
      for (Index f = 0; f < fields; ++f) out[f * stride + i] = record[i * fields + f];
  });
}

}  // namespace physkern
