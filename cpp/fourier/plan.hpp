// Chooses the route, the cells and the terms for a pass. Every tuning constant of that choice is in plan.cpp.
#pragma once

#include "fourier/cells.hpp"
#include "fourier/terms.hpp"

namespace physkern {

// `count` sums or series with |k_j| <= modes[j]. On a cell, each wave must be within `tolerance` of its polynomial.
struct Band {
  std::vector<Index> modes;
  Index count;
  double tolerance;
};

struct Plan {
  CellGrid grid;
  std::vector<Terms> terms;  // per band
  Index thickness;           // of a slab
  Index batch;               // rows sorted by cell at a time; 0 on a line so short that rows need no sorting
  Index tables;  // of moments: one for all threads, or while those are small, one for each share of the rows
};

enum class Pass { sums, evaluation };

// Nothing if it is cheaper to take each row against each wave, of which all sums or series have `wave_count` together.
std::optional<Plan> plan_pass(Pass pass, Index rows, const Axes& axes, const std::vector<Band>& bands,
                              Index wave_count);

}  // namespace physkern
