// The matrix of a quadratic form in the real basis [Re e_k for all k, Im e_k for k not zero].
#pragma once

#include <vector>

#include "support/types.hpp"

namespace physkern {

// One factor of a measure's transform: its value at frequency k + l is centre[offsets[k] + offsets[l]].
// A single factor is a box of Fourier sums. A product of one per axis serves dimensions where no box would fit.
struct TransformFactor {
  const Complex* centre;
  const Index* offsets;
};

// The bilinear form (f, g) -> integral of (A f)(B g) against a measure, where A e_k = left[k] e_k, B e_k = right[k]
// e_k.
struct FormTerm {
  const Complex* left;
  const Complex* right;
  std::vector<TransformFactor> transform;
};

// Writes the lower triangle of the sum of the terms, which must be symmetric, to the column-major `out`.
// `constants` is 1 if the first frequency is zero, and 0 if none is.
void assemble(const std::vector<FormTerm>& terms, Index frequencies, Index constants, double* out);

}  // namespace physkern
