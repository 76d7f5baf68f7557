// The fast route cuts the torus into cells so small that on each a wave is a polynomial of the local offsets
// u in [-1, 1]^d. Rows then meet only polynomials, at a cost that does not depend on the number of frequencies.
#pragma once

#include <cstdint>

#include "fourier/rows.hpp"

namespace physkern {

// Cells are stored in C order. A table of all of them may be too large, so a grid is a slab: a range of the first axis.
struct CellGrid {
  std::vector<Index> steps;   // cells per period
  std::vector<Index> counts;  // cells that the slab spans
  Index first = 0;            // where it starts on the first axis
  Index layers = 0;           // cells on the first axis, over all slabs

  CellGrid(const Axes& axes, std::vector<Index> steps_per_period);
  Index dimension() const { return static_cast<Index>(steps.size()); }
  Index size() const;
  CellGrid slab(Index start, Index thickness) const;

  // For the reader's block: each row's cell, or size() if in another slab, and its offsets at offsets + j kBlock.
  void locate(BlockReader& reader, std::int32_t* cells, double* offsets) const;
};

}  // namespace physkern
