// The hot loop of a fit: on each cell, sum_i v_c T_a(u_1) T_b(u_2) ... for each channel c and multi-index (a, b, ...).
// Channel 0 is v = w, and channel 1 + t is v = w (y_t - shift_t).
#pragma once

#include "fourier/plan.hpp"
#include "support/buffer.hpp"

namespace physkern {

struct Moments {
  Buffer<double> table;  // a cell's moments, channel after channel, start at table + cell stride
  Index stride;
  Totals totals;
};

// The plan's first terms are for the weights and its second for the values.
Moments cell_moments(const Rows& rows, const Axes& axes, const Plan& plan, const CellGrid& slab);

}  // namespace physkern
