#pragma once

#include "fourier/rows.hpp"

namespace physkern {

// out[i series + s] = Re sum_k coefficients[k series + s] e_k(x_i), to within tolerance sum_k |coefficients|.
void evaluate_series(const Rows& rows, const Axes& axes, const Frequencies& frequencies, const Complex* coefficients,
                     Index series, double tolerance, double* out);

}  // namespace physkern
