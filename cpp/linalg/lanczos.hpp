#pragma once

#include <functional>
#include <stdexcept>

#include "linalg/view.hpp"

namespace physkern {

// Writes A `in` to `out`, for a symmetric positive semidefinite A.
using SymmetricOperator = std::function<void(View in, View out)>;

struct Eigenpairs {
  Eigen::VectorXd values;  // largest first
  Eigen::MatrixXd vectors;
};

struct NotConverged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The `count` largest eigenpairs of an operator of order `size`, repeated ones included, by block Lanczos with full
// reorthogonalisation. Throws NotConverged if that takes more than `max_vectors` Lanczos vectors.
Eigenpairs largest_eigenpairs(const SymmetricOperator& apply, Index size, Index count, Index max_vectors);

}  // namespace physkern
