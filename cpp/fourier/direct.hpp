// Waves at rows, frequency by frequency, in O(rows x frequencies): for few rows, and for any dimension.
// Below, e_k(x) = exp(i k . angle(x)).
#pragma once

#include "fourier/rows.hpp"

namespace physkern {

// out[i series + s] = Re sum_k coefficients[k series + s] e_k(x_i).
void direct_evaluate(const Rows& rows, const Axes& axes, const Frequencies& frequencies, const Complex* coefficients,
                     Index series, double* out);

// The column-major matrix [Re(symbol_k e_k) for all k, Im(symbol_k e_k) for k not zero], with a row per point.
// Only the first frequency may be zero.
void features(const Rows& rows, const Axes& axes, const Frequencies& frequencies, const Complex* symbol, double* out);

}  // namespace physkern
