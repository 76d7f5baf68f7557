#include "fourier/sorter.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace physkern {
namespace {

constexpr Index kRowsAhead = 128;  // of those being unpacked, that are fetched

// Calls body(fields), with a compile-time constant for the common record sizes.
template <class Body>
void with_fields(Index fields, Body body) {
  if (fields == 3) return body(std::integral_constant<Index, 3>{});
  if (fields == 4) return body(std::integral_constant<Index, 4>{});
  if (fields == 5) return body(std::integral_constant<Index, 5>{});
  body(fields);
}

// Pages that are left part full take up to a quarter as much room as the rows.
int page_bits(Index rows, Index cells) {
  return std::bit_width(static_cast<std::size_t>(std::clamp<Index>(rows / (4 * cells), 1, 32))) - 1;
}

}  // namespace

SortedSlice::SortedSlice(const Rows& rows, const Axes& axes, Payload payload, const CellGrid& grid, Index capacity)
    : totals(rows.targets()),
      rows_(rows),
      axes_(axes),
      grid_(grid),
      payload_(payload),
      fields_(rows.dimension() + rows.weight.has_value() + (payload == Payload::row_number ? 1 : rows.targets())),
      page_bits_(page_bits(capacity, grid.size())),
      records_((capacity + (grid.size() + 1) * ((1 << page_bits_) - 1)) * fields_),
      block_(kBlock * fields_) {}

void SortedSlice::sort(Index start, Index end) {
  BlockReader reader(rows_, axes_);
  alignas(64) std::int32_t slots[kBlock];
  double* const block = block_.data();
  double* const records = records_.data();
  const std::int32_t bits = page_bits_, mask = (1 << bits) - 1;

  owners_.clear();
  cursors_.assign(grid_.size() + 1, 0);  // the last takes the rows of other slabs
  std::int32_t* const cursors = cursors_.data();
  for (Index first = start; first < end; first += kBlock) {
    const Index count = std::min(kBlock, end - first);
    reader.seek(first, count);
    grid_.locate(reader, slots, block);
    const Lookahead ahead = reader.lookahead(rows_.x[0], rows_.last_column());
    with_fields(fields_, [&](auto fields) {
      for (Index i = 0; i < count; ++i) {
        if (i % 2 == 0) ahead.touch(i);
        const std::int32_t cell = slots[i];
        std::int32_t slot = cursors[cell];
        if ((slot & mask) == 0) [[unlikely]] {
          slot = static_cast<std::int32_t>(owners_.size() << bits);
          owners_.push_back(cell);
        }
        cursors[cell] = slot + 1;
        slots[i] = slot;
        prefetch(records + (slot + 1) * fields - 1);
      }
    });
    double* payload = block + rows_.dimension() * kBlock;
    if (rows_.weight) payload = std::copy_n(reader.weights(), kBlock, payload);
    if (payload_ == Payload::weighted_values) {
      reader.weighted_values(payload, totals);
    } else {
      for (int i = 0; i < kBlock; ++i) payload[i] = static_cast<int>(first - start) + i;
    }
    with_fields(fields_, [&](auto fields) {
      for (Index i = 0; i < count; ++i)
        for (Index f = 0; f < fields; ++f) records[slots[i] * fields + f] = block[f * kBlock + i];
    });
  }
  order_pages();
}

void SortedSlice::order_pages() {
  // Counting at cell + 2 and filling from cell + 1 leaves each cell's start at its own index.
  pages_before_.assign(cursors_.size() + 2, 0);
  for (const std::int32_t cell : owners_) ++pages_before_[cell + 2];
  rows_before_.assign(cursors_.size() + 1, 0);
  for (std::size_t cell = 0; cell < cursors_.size(); ++cell) {
    const std::int32_t unfilled = -cursors_[cell] & ((1 << page_bits_) - 1);
    rows_before_[cell + 1] = rows_before_[cell] + (pages_before_[cell + 2] << page_bits_) - unfilled;
  }
  std::partial_sum(pages_before_.begin(), pages_before_.end(), pages_before_.begin());
  pages_.assign(owners_.size() + kRowsAhead, 0);
  for (std::int32_t page = 0; page < std::ssize(owners_); ++page) pages_[pages_before_[owners_[page] + 1]++] = page;
}

void SortedSlice::unpack(Index cell, Index first, Index count, double* __restrict out, Index stride) const {
  const Index size = Index{1} << page_bits_;
  const std::int32_t* page = &pages_[pages_before_[cell] + (first >> page_bits_)];
  with_fields(fields_, [&](auto fields) {
    for (Index skipped = first & (size - 1); count > 0; skipped = 0, ++page) {
      const double* later = &records_[page[kRowsAhead >> page_bits_] * size * fields];
      for (Index i = 0; i < size * fields; i += 8) prefetch(later + i);
      const double* __restrict record = &records_[(*page * size + skipped) * fields];
      const Index taken = std::min(count, size - skipped);
      for (Index i = 0; i < taken; ++i)
        for (Index f = 0; f < fields; ++f) out[f * stride + i] = record[i * fields + f];
      out += taken;
      count -= taken;
    }
  });
}

}  // namespace physkern
