// Each routine halves its triangle recursively, so nearly all of the work is in large parallel products.
// Factors are column-major, and only their lower triangle is read.
#pragma once

#include "linalg/view.hpp"

namespace physkern {

// Replaces the lower triangle of A by L, with L L' = A. False if A is not positive definite to working precision.
[[nodiscard]] bool cholesky(View A);

// Replaces B by L^-1 B, or by L'^-1 B.
void solve_triangular(View L, View B, bool transposed);

// Writes the lower triangle of (L L')^-1.
void invert_from_factor(View L, View inverse);

}  // namespace physkern
