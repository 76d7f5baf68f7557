#include "fourier/moments.hpp"

#include <algorithm>

#include "fourier/accumulator.hpp"
#include "fourier/line.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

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
