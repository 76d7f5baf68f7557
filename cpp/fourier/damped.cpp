#include "fourier/damped.hpp"

#include "fourier/rows.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

constexpr double kMostGrowth = 2;        // of the exponent beyond the box; a steep wave would otherwise explode there
constexpr double kLeastExponent = -200;  // below it, products of two waves would be denormal, and slow

using Block = Eigen::Array<double, Eigen::Dynamic, 1, Eigen::ColMajor, kBlock>;

}  // namespace

void damped_waves(const Eigen::Ref<const Eigen::MatrixXd>& points,
                  const Eigen::Ref<const Eigen::MatrixXcd>& wavenumbers, const double* half_widths,
                  const Complex* symbol, double* out) {
  const Index count = points.rows();
  const Index waves = wavenumbers.rows();
  auto result = Eigen::ArrayXXd::Map(out, count, 2 * waves);
  parallel_for(ceil_div(count, kBlock), threads_for(10 * static_cast<double>(count * waves)), [&](Index task, int) {
    const Index first = task * kBlock;
    const Index size = std::min(kBlock, count - first);
    for (Index k = 0; k < waves; ++k) {
      Block phase = Block::Zero(size);
      Block exponent = Block::Zero(size);
      for (Index j = 0; j < points.cols(); ++j) {
        const auto x = points.col(j).segment(first, size).array();
        const Complex wavenumber = wavenumbers(k, j);
        phase += wavenumber.real() * x;
        exponent -= wavenumber.imag() * x + std::abs(wavenumber.imag()) * half_widths[j];
      }
      if (exponent.maxCoeff() > 0) exponent /= (1 + (exponent.max(0) / kMostGrowth).square()).sqrt();
      const Block amplitude = exponent.max(kLeastExponent).exp();
      const Block cosine = amplitude * phase.cos();
      const Block sine = amplitude * phase.sin();
      result.col(k).segment(first, size) = symbol[k].real() * cosine - symbol[k].imag() * sine;
      result.col(waves + k).segment(first, size) = symbol[k].real() * sine + symbol[k].imag() * cosine;
    }
  });
}

}  // namespace physkern
