#pragma once

#include "linalg/view.hpp"

namespace physkern {

// out(i, j) = scale exp(-rate |x_i - y_j|), for a column-major `out`.
void exponential_gram(const double* x, const double* y, double rate, double scale, View out);

}  // namespace physkern
