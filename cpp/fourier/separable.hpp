// Fourier sums over a box as one matrix product, in O(rows x frequencies): for few rows, and for any dimension.
// A wave is the product of one on the leading axes and one on the others, so only those few are ever formed.
#pragma once

#include "fourier/rows.hpp"

namespace physkern {

// Writes sum_i v e_k(x_i) for all |k_j| <= modes[j], in C order: a box for each v = w (y_t - shift_t), or one for
// v = w if the rows have no targets.
Totals separable_sums(const Rows& rows, const Axes& axes, const std::vector<Index>& modes, Complex* out);

}  // namespace physkern
