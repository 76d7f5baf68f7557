#pragma once

#include "support/types.hpp"

namespace physkern {

// Waves with complex wavenumbers, at points measured from the centre of a box. Column k of `out` is the real part of
//   symbol[k] exp(i wavenumbers[k] . x - sum_j |Im wavenumbers[k][j]| half_widths[j]),
// and column H + k is its imaginary part. So a wave is at most |symbol| in the box. Outside, its growth levels off.
void damped_waves(const Eigen::Ref<const Eigen::MatrixXd>& points,
                  const Eigen::Ref<const Eigen::MatrixXcd>& wavenumbers, const double* half_widths,
                  const Complex* symbol, double* out);

}  // namespace physkern
