#pragma once

#include "fourier/rows.hpp"

namespace physkern {

// The Fourier sums of a point set in one pass, as full boxes of frequencies in C order:
//   weights[k]   = sum_i w_i e_k(x_i)                     for |k_j| <= weight_modes[j]
//   values[t][k] = sum_i w_i (y_it - shift_t) e_k(x_i)    for |k_j| <= value_modes[j]
// Each e_k is within `tolerance` for the weights, and a hundredth of it for the values, which enter a fit directly.
// The bound is for the corner of the box; the error falls like a high power of the frequency.
Totals fourier_sums(const Rows& rows, const Axes& axes, const std::vector<Index>& weight_modes,
                    const std::vector<Index>& value_modes, double tolerance, Complex* weights, Complex* values);

}  // namespace physkern
