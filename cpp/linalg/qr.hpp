#pragma once

#include "linalg/view.hpp"

namespace physkern {

// Replaces the lower triangular L by one with L L' + B' B for its square, by Householder reflections of [L'; B], so
// that no square is ever formed. Both are column-major, and B is overwritten.
void add_rows_to_factor(View L, View B);

}  // namespace physkern
