#include "fourier/accumulator.hpp"

#include <algorithm>

namespace physkern {
namespace {

// A register tile, which with its operands fills the 16 or 32 vector registers.
constexpr int kGroup = 4, kLongest = kWidth == 8 ? 6 : 3;
constexpr Index kStaged = 192;       // the most rows of one cell that are taken at once
constexpr Index kRow = kStaged + 8;  // staged arrays are this far apart, off each other's cache sets

// Row n of the result is (row 0) T_n(u), for n < degree.
void chebyshev_rows(const double* u, Index count, Index degree, double* rows) {
  constexpr int kChains = 4;  // independent recurrences, to hide their latency
  for (Index i = 0; i < count; i += kChains * kWidth) {
    Lanes twice[kChains], before[kChains], current[kChains];
    for (int v = 0; v < kChains; ++v) {
      const Lanes x = Lanes::load(u + i + v * kWidth);
      twice[v] = x + x;
      current[v] = Lanes::load(rows + i + v * kWidth);
      before[v] = current[v] * x;  // T_{-1} = T_1
    }
    for (Index n = 1; n < degree; ++n)
      for (int v = 0; v < kChains; ++v) {
        before[v] = std::exchange(current[v], mul_sub(twice[v], current[v], before[v]));
        current[v].store(rows + n * kRow + i + v * kWidth);
      }
  }
}

// The prefixes of a group. In three dimensions each is a product, which the group's first tile forms on its way.
struct Group {
  const double *first[kGroup], *middle[kGroup];
  double* products;
};

// out[n kGroup + r] += (prefix r) . (row n of right), for n < N.
template <int N, bool Multiply>
void add_tile(Group& prefixes, const double* right, Index count, double* out) {
  const Group group = prefixes;
  Lanes sums[round_up(N * kGroup, kWidth)];
  for (Lanes& sum : sums) sum = Lanes::zero();
  for (Index i = 0; i < count; i += kWidth) {
    Lanes last[N];
    for (int n = 0; n < N; ++n) last[n] = Lanes::load(right + n * kRow + i);
    for (int r = 0; r < kGroup; ++r) {
      Lanes prefix = Lanes::load(group.first[r] + i);
      if constexpr (Multiply) (prefix = prefix * Lanes::load(group.middle[r] + i)).store(group.products + r * kRow + i);
      for (int n = 0; n < N; ++n) sums[n * kGroup + r] = mul_add(prefix, last[n], sums[n * kGroup + r]);
    }
  }
  for (int at = 0; at < N * kGroup; at += kWidth) sum_each(sums + at).add_to(out + at);
  if constexpr (Multiply)
    for (int r = 0; r < kGroup; ++r) prefixes.first[r] = group.products + r * kRow;
}

template <bool Multiply>
constexpr auto kTiles = []<int... N>(std::integer_sequence<int, N...>) {
  return std::array{add_tile<N + 1, Multiply>...};
}(std::make_integer_sequence<int, kLongest>{});

}  // namespace

Layout::Layout(Index d, const std::vector<Terms>& terms, Index targets) {
  Index size = 0;
  for (Index c = 0; c <= targets; ++c) {
    const Terms& own = terms[c > 0];
    first_degrees.push_back(own.degrees(0));
    degrees = std::max(degrees, own.degrees());
    for (const Terms::Run& run : own.runs(d - 1)) {
      prefixes.push_back({c, run.prefix, run.length, size});
      size += run.length;
    }
  }
  std::ranges::stable_sort(prefixes, std::greater<>(), &Prefix::length);
  prefixes.resize(round_up(static_cast<Index>(prefixes.size()), kGroup), Prefix{});
  slots.resize(size);
  for (std::size_t g = 0; g < prefixes.size(); g += kGroup) {
    for (int r = 0; r < kGroup; ++r)
      for (Index n = 0; n < prefixes[g + r].length; ++n) slots[prefixes[g + r].start + n] = stride + n * kGroup + r;
    stride += round_up(prefixes[g].length * kGroup, kWidth);
  }
}

CellAccumulator::CellAccumulator(const Rows& rows, const Layout& layout)
    : layout_(layout), d_(rows.dimension()), degree_(layout.degrees), weighted_(rows.weight.has_value()) {
  const Index channels = 1 + rows.targets();
  const Index size = (d_ + channels + (2 + channels) * degree_ + kGroup) * kRow;
  storage_ = Buffer<double>(size);
  std::fill_n(storage_.data(), size, 0.0);
  last_ = storage_.data() + (d_ + channels) * kRow;
  middle_ = last_ + degree_ * kRow;
  products_ = middle_ + degree_ * kRow;
  first_ = products_ + kGroup * kRow;
  std::fill_n(last_, kRow, 1.0);
  std::fill_n(middle_, kRow, 1.0);
}

void CellAccumulator::add(const SortedSlice& slice, Index cell, double* moments) {
  for (Index first = 0, end = slice.rows_in(cell); first < end;) {
    const Index count = std::min(end - first, kStaged - staged_);
    slice.unpack(cell, first, count, storage_.data() + staged_, kRow);
    first += count;
    if ((staged_ += count) == kStaged) flush(moments);
  }
}

void CellAccumulator::flush(double* moments) {
  if (staged_ == 0) return;
  const Index count = round_up(staged_, kWidth);
  const double* fields = storage_.data();
  for (Index c = 0; c < std::ssize(layout_.first_degrees); ++c) {
    double* channel = first_ + c * degree_ * kRow;
    if (c == 0 && !weighted_) {
      std::fill_n(channel, staged_, 1.0);
    } else {
      std::copy_n(fields + (d_ + c - !weighted_) * kRow, staged_, channel);
    }
    std::fill(channel + staged_, channel + count, 0.0);
    if (d_ > 1) chebyshev_rows(fields, count, layout_.first_degrees[c], channel);
  }
  if (d_ > 2) chebyshev_rows(fields + kRow, count, degree_, middle_);
  chebyshev_rows(fields + (d_ - 1) * kRow, count, degree_, last_);

  for (std::size_t g = 0; g < layout_.prefixes.size(); g += kGroup) {
    Group group{{}, {}, products_};
    for (int r = 0; r < kGroup; ++r) {
      const Layout::Prefix& prefix = layout_.prefixes[g + r];
      group.first[r] = first_ + (prefix.channel * degree_ + prefix.index[0]) * kRow;
      group.middle[r] = middle_ + prefix.index[1] * kRow;
    }
    const Index length = layout_.prefixes[g].length;
    for (Index n = 0; n < length;) {
      // A tile of one would wait on latency.
      const Index size = length - n == kLongest + 1 ? 2 * kLongest / 3 : std::min<Index>(kLongest, length - n);
      for (int ahead = 0; ahead < kLongest * kGroup; ahead += 8) prefetch(moments + size * kGroup + ahead);
      (d_ > 2 && n == 0 ? kTiles<true> : kTiles<false>)[size - 1](group, last_ + n* kRow, count, moments);
      n += size;
      moments += round_up(size * kGroup, kWidth);
    }
  }
  staged_ = 0;
}

}  // namespace physkern
