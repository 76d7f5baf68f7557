#include "fourier/cells.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace physkern {

CellGrid::CellGrid(const Axes& axes, std::vector<Index> steps_per_period) : steps(std::move(steps_per_period)) {
  for (std::size_t j = 0; j < axes.size(); ++j) {
    const double share = axes[j].wraps ? 1 : (axes[j].upper - axes[j].lower) / axes[j].period;
    // Rounding must not buy a whole layer of cells: rows on the upper face join the last one.
    counts.push_back(std::max<Index>(1, static_cast<Index>(std::ceil(share * static_cast<double>(steps[j]) - 1e-4))));
  }
  layers = counts[0];
}

Index CellGrid::size() const { return std::accumulate(counts.begin(), counts.end(), Index{1}, std::multiplies<>()); }

CellGrid CellGrid::slab(Index start, Index thickness) const {
  CellGrid part = *this;
  part.first = start;
  part.counts[0] = std::min(thickness, layers - start);
  return part;
}

void CellGrid::locate(BlockReader& reader, std::int32_t* cells, double* offsets) const {
  alignas(64) double flat[kBlock];
  for (Index j = 0; j < dimension(); ++j) {
    double* u = offsets + j * kBlock;
    reader.positions(j, static_cast<double>(steps[j]), u);
    const Lanes count = Lanes::all(static_cast<double>(j == 0 ? layers : counts[j]));
    const Lanes one = Lanes::all(1), two = Lanes::all(2), last = count - one;
    for (Index i = 0; i < kBlock; i += kWidth) {
      const Lanes position = Lanes::load(u + i), cell = min(floor(position), last);
      mul_sub(position - cell, two, one).store(u + i);
      (j == 0 ? cell : mul_add(Lanes::load(flat + i), count, cell)).store(flat + i);
    }
  }
  if (counts[0] < layers) {
    const double end = static_cast<double>(size()), skipped = static_cast<double>(first * (size() / counts[0]));
    for (double& cell : flat) cell = cell < skipped ? end : std::min(cell - skipped, end);
  }
  for (Index i = 0; i < kBlock; ++i) cells[i] = static_cast<std::int32_t>(flat[i]);
}

}  // namespace physkern
