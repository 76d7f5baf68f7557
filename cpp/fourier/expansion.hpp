// The link between cells and frequencies. On cell c of an axis with N cells per period,
//   e_k(x) = phase_k exp(2 pi i k c / N) sum_n e_n i^n J_n(pi k / N) T_n(u),     e_0 = 1, e_n = 2,
// so each axis takes one FFT over c for each degree n.
#pragma once

#include "fourier/cells.hpp"
#include "fourier/fft.hpp"
#include "fourier/terms.hpp"

namespace physkern {

// A half box holds the frequencies |k_j| <= modes[j] that are not negative on the last axis, in C order.
Index half_box_size(const std::vector<Index>& modes);

class Expansion {
 public:
  Expansion(const Axes& axes, const CellGrid& grid, const std::vector<Index>& modes, const Terms& terms);

  // Adds the Fourier sums of a slab to a half box. The Chebyshev moments of cell c start at moments + c stride.
  // Up to kWidth values past the last moment are read and ignored.
  void add_sums(const CellGrid& slab, const double* moments, Index stride, Complex* half_box) const;

  // The transpose: writes the Chebyshev coefficients, on each cell, of the real part of a series.
  void expand(const CellGrid& slab, const Complex* half_box, double* coefficients, Index stride) const;

 private:
  struct AxisFactors {
    Index lowest, count;  // frequencies
    LaneTransform transform;
    std::vector<Complex> phases;
    std::vector<double> bessel;  // e_n J_n, a padded row per frequency
    std::vector<Index> starts;   // of the terms that extend each multi-index of the earlier axes
  };
  struct Stage;

  Stage stage(const CellGrid& slab, Index axis, Index stride) const;
  template <class Visit>
  void for_each_line(const Stage& stage, Visit visit) const;
  template <class T>
  void contract(const Stage& stage, const T* terms, Complex* waves) const;
  template <class T>
  void spread(const Stage& stage, const Complex* waves, T* terms) const;

  Index row_;  // of `bessel`
  std::vector<AxisFactors> factors_;
};

}  // namespace physkern
