#pragma once

#include "linalg/view.hpp"

namespace physkern {

// `lower` is for a column-major, symmetric result. Some entries above its diagonal are overwritten too.
enum class Part { all, lower };

// C += alpha A B
void add_product(View C, double alpha, View A, View B, Part part = Part::all);

// Copies the lower triangle of a column-major matrix onto the upper.
void mirror_lower(View A);

// C += alpha A, on the lower triangle.
void add_lower(View C, double alpha, View A);

}  // namespace physkern
