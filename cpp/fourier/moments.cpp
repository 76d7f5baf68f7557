#include "fourier/moments.hpp"

#include <algorithm>
#include <memory>

#include "fourier/sorter.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

// A register tile, which with its operands fills the 16 or 32 vector registers.
constexpr int kGroup = 4, kLongest = kWidth == 8 ? 6 : 3;
constexpr Index kStaged = 192;       // the most rows of one cell that are taken at once
constexpr Index kRow = kStaged + 8;  // staged arrays are this far apart, off each other's cache sets

// A moment is the dot product, over rows, of a prefix (a channel times the polynomials of all axes but the last) with
// a polynomial of the last axis. Prefixes are grouped by how many of those they meet, so that tiles waste little.
struct Layout {
  struct Prefix {
    Index channel;
    MultiIndex index;
    Index length, start;  // its moments, in lexicographic order
  };
  std::vector<Prefix> prefixes;
  std::vector<Index> slots;  // where the tiles keep each moment
  Index stride = 0;
  std::vector<Index> first_degrees;  // of each channel, on the first axis
  Index degrees = 0;                 // on any axis

  Layout(Index d, const std::vector<Terms>& terms, Index targets) {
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
};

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

// One thread's staging area for the rows of a cell.
class CellAccumulator {
 public:
  CellAccumulator(const Rows& rows, const Layout& layout)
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

  void add(const SortedSlice& slice, Index cell, double* moments) {
    for (Index first = 0, end = slice.rows_in(cell); first < end;) {
      const Index count = std::min(end - first, kStaged - staged_);
      slice.unpack(cell, first, count, storage_.data() + staged_, kRow);
      first += count;
      if ((staged_ += count) == kStaged) flush(moments);
    }
  }

  void flush(double* moments) {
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

 private:
  const Layout& layout_;
  Index d_, degree_, staged_ = 0;
  bool weighted_;
  Buffer<double> storage_;  // starts with the staged fields
  double *first_, *middle_, *last_, *products_;
};

// Threads sort a slice of each batch, then share out the sorted runs by their length. So there is one table however
// many threads there are, and clustered rows balance as well as uniform ones.
Moments sorted_moments(const Rows& rows, const Axes& axes, const Plan& plan, const CellGrid& slab) {
  const Layout layout(rows.dimension(), plan.terms, rows.targets());
  const Index cells = slab.size(), stride = layout.stride;
  Moments moments{Buffer<double>(cells * stride + kWidth), stride, Totals(rows.targets())};
  double* const table = moments.table.data();
  parallel_fill(table, cells * stride + kWidth, 0.0);

  const int threads = threads_for(static_cast<double>(rows.count * (20 + stride / 8)));
  const Index batches = ceil_div(rows.count, plan.batch), slice_size = ceil_div(rows.count, batches * threads);
  const Index parts = threads * std::clamp<Index>(slice_size * stride >> 21, 1, 64);
  std::vector<SortedSlice> slices;
  std::vector<CellAccumulator> accumulators;
  for (int t = 0; t < threads; ++t) {
    slices.emplace_back(rows, axes, SortedSlice::Payload::weighted_values, slab, slice_size);
    accumulators.emplace_back(rows, layout);
  }
  // Run (cell threads + s) is slice s's rows in that cell.
  const auto rows_before = [&](Index run) {
    Index count = 0;
    for (Index s = 0; s < threads; ++s) count += slices[s].rows_before(run / threads + (s < run % threads));
    return count;
  };
  // A part may start inside a cell that the one before it also adds to, so its first cell goes here.
  Eigen::ArrayXXd spills(stride, parts);
  std::vector<Index> cuts(parts + 1, cells * threads);

  for (Index batch = 0; batch < rows.count; batch += slice_size * threads) {
    parallel_for(threads, threads, [&](Index s, int) {
      slices[s].sort(batch + s * slice_size, std::min(rows.count, batch + (s + 1) * slice_size));
    });
    const Index sorted = rows_before(cells * threads);
    const auto cut = [&](Index part) {
      Index low = 0;  // the first run with this part's share of the rows before it
      for (Index high = cells * threads; low < high;) {
        const Index middle = (low + high) / 2;
        rows_before(middle) < sorted* part / parts ? low = middle + 1 : high = middle;
      }
      return low;
    };
    parallel_for(parts, threads, [&](Index part, int thread) {
      const Index first = cuts[part] = cut(part), end = cut(part + 1);
      spills.col(part).setZero();
      for (Index cell = first / threads; cell * threads < end; ++cell) {
        double* out = cell == first / threads ? &spills(0, part) : table + cell * stride;
        for (Index s = std::max<Index>(0, first - cell * threads); s < std::min<Index>(threads, end - cell * threads);
             ++s)
          accumulators[thread].add(slices[s], cell, out);
        accumulators[thread].flush(out);
      }
    });
    for (Index part = 0; part < parts; ++part)
      if (cuts[part] < cells * threads)
        Eigen::ArrayXd::Map(table + cuts[part] / threads * stride, stride) += spills.col(part);
  }

  constexpr Index kTask = 64;
  parallel_for(ceil_div(cells, kTask), threads_for(static_cast<double>(cells * stride)), [&](Index task, int) {
    std::vector<double> tiled(stride);
    for (Index cell = task * kTask; cell < std::min(cells, (task + 1) * kTask); ++cell) {
      std::copy_n(table + cell * stride, stride, tiled.data());
      for (std::size_t i = 0; i < layout.slots.size(); ++i) table[cell * stride + i] = tiled[layout.slots[i]];
    }
  });
  for (const SortedSlice& slice : slices) moments.totals.add(slice.totals);
  return moments;
}

// On a line, a row's moments are a few vectors, and go straight to its cell.
template <class Size, class Count>
void scatter_block(const std::int32_t* cells, const double* u, const double* weights, const double* values, Index count,
                   Size degree, Count targets, Lookahead ahead, double* table) {
  const Index stride = degree * (1 + targets);
  for (Index i = 0; i < count; i += kWidth) {
    ahead.touch(i);
    const Lanes x = Lanes::load(u + i), twice = x + x;
    Lanes before = x, current = Lanes::all(1);
    for (Index n = 0; n < degree; n += kWidth) {
      Lanes terms[kWidth];
      for (Lanes& term : terms) {
        term = current;
        current = mul_sub(twice, current, before);
        before = term;
      }
      transpose(terms);
      for (int r = 0; r < kWidth; ++r) {
        double* out = table + cells[i + r] * stride + n;
        mul_add(terms[r], Lanes::all(weights[i + r]), Lanes::load(out)).store(out);
        for (Index t = 0; t < targets; ++t) {
          out += degree;
          mul_add(terms[r], Lanes::all(values[t * kBlock + i + r]), Lanes::load(out)).store(out);
        }
      }
    }
  }
}

// Rows in order, such as a time series, would each wait for the one before to be stored. Their lanes run over rows.
void add_block_to_cell(const double* u, const double* channel, Index degree, Lookahead ahead, double* out) {
  for (Index first = 0; first < degree; first += 8) {
    Lanes sums[8];
    for (Lanes& sum : sums) sum = Lanes::zero();
    for (Index i = 0; i < kBlock; i += kWidth) {
      ahead.touch(i);
      const Lanes x = Lanes::load(u + i), twice = x + x;
      Lanes current = Lanes::load(channel + i), before = current * x;
      const auto step = [&] { return before = std::exchange(current, mul_sub(twice, current, before)); };
      for (Index n = 0; n < first; ++n) step();
      for (Lanes& sum : sums) sum = sum + step();
    }
    for (Index n = 0; n < 8 && first + n < degree; n += kWidth) sum_each(sums + n).add_to(out + first + n);
  }
}

Moments line_moments(const Rows& rows, const Axes& axes, const Plan& plan) {
  const Index degree = plan.terms[0].size(), stride = degree * (1 + rows.targets()), size = plan.grid.size() * stride;
  Moments moments{Buffer<double>(size), stride, Totals(rows.targets())};
  std::fill_n(moments.table.data(), size, 0.0);
  BlockReader reader(rows, axes);
  Buffer<double> table(size), values(rows.targets() * kBlock);
  alignas(64) std::int32_t cells[kBlock];
  alignas(64) double u[kBlock];
  // A fresh table for each stretch of rows keeps rounding errors from growing with their number.
  constexpr Index kStretch = 1 << 17;
  parallel_for(ceil_div(rows.count, kStretch), 1, [&](Index stretch, int) {
    std::fill_n(table.data(), size, 0.0);
    for (Index start = stretch * kStretch; start < std::min(rows.count, (stretch + 1) * kStretch); start += kBlock) {
      const Index count = std::min(kBlock, rows.count - start);
      reader.seek(start, count);
      plan.grid.locate(reader, cells, u);
      reader.weighted_values(values.data(), moments.totals);
      const Lookahead ahead = reader.lookahead(rows.x[0], rows.last_column());
      const auto scatter = [&](auto terms, auto targets) {
        scatter_block(cells, u, reader.weights(), values.data(), count, terms, targets, ahead, table.data());
      };
      if (cells[0] == cells[kBlock - 1] && std::count(cells, cells + kBlock, cells[0]) == kBlock) {
        for (Index c = 0; c <= rows.targets(); ++c)
          add_block_to_cell(u, c ? &values[(c - 1) * kBlock] : reader.weights(), degree, ahead,
                            &table[cells[0] * stride + c * degree]);
      } else if (degree == 8 && rows.targets() == 1) {  // the usual plan, unrolled
        scatter(std::integral_constant<Index, 8>{}, std::integral_constant<Index, 1>{});
      } else {
        scatter(degree, rows.targets());
      }
    }
    Eigen::ArrayXd::Map(moments.table.data(), size) += Eigen::ArrayXd::Map(table.data(), size);
  });
  return moments;
}

}  // namespace

Moments cell_moments(const Rows& rows, const Axes& axes, const Plan& plan, const CellGrid& slab) {
  const Index step = ceil_div(rows.count, plan.tables), count = ceil_div(rows.count, step);
  std::vector<std::optional<Moments>> parts(count);
  parallel_for(count, available_threads(), [&](Index part, int) {
    const Rows own = rows.slice(part * step, std::min(step, rows.count - part * step));
    parts[part] = plan.batch == 0 ? line_moments(own, axes, plan) : sorted_moments(own, axes, plan, slab);
  });
  Moments& total = *parts[0];
  constexpr Index kTask = 1 << 14;
  const Index size = slab.size() * total.stride;
  parallel_for(ceil_div(size, kTask), threads_for(static_cast<double>(size * (count - 1))), [&](Index task, int) {
    const auto of = [&](Moments& m) {
      return Eigen::ArrayXd::Map(&m.table[task * kTask], std::min(kTask, size - task * kTask));
    };
    for (Index part = 1; part < count; ++part) of(total) += of(*parts[part]);
  });
  for (Index part = 1; part < count; ++part) total.totals.add(parts[part]->totals);
  return std::move(total);
}

}  // namespace physkern
