#include "fourier/assembly.hpp"

#include "support/lanes.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

// With u = A e_k and v = B e_l, adds the integrals of u v to sum[k] and of conj(u) v to difference[k], for k < size.
void add_column(const FormTerm& term, Index l, Index size, Complex* sum, Complex* difference) {
  const auto add = [&](auto transform_at) {
    for (Index k = 0; k < size; ++k) {
      sum[k] += times(times(term.left[k], term.right[l]), transform_at(k, 1));
      difference[k] += times(times(std::conj(term.left[k]), term.right[l]), transform_at(k, -1));
    }
  };
  const Complex* centre = term.transform[0].centre + term.transform[0].offsets[l];
  const Index* offsets = term.transform[0].offsets;
  if (term.transform.size() == 1) return add([=](Index k, Index sign) { return centre[sign * offsets[k]]; });
  add([&](Index k, Index sign) {
    Complex product = 1;
    for (const auto& factor : term.transform)
      product = times(product, factor.centre[factor.offsets[l] + sign * factor.offsets[k]]);
    return product;
  });
}

}  // namespace

void assemble(const std::vector<FormTerm>& terms, Index frequencies, Index constants, double* out) {
  constexpr Index kTask = 8;
  const Index size = 2 * frequencies - constants, sines = frequencies - constants;  // Im e_k is function sines + k
  const double cycles = 10 * static_cast<double>(frequencies * frequencies) * static_cast<double>(terms.size());
  parallel_for(ceil_div(frequencies, kTask), threads_for(cycles), [&](Index task, int) {
    Eigen::ArrayXcd sum(frequencies), difference(frequencies);
    for (Index l = task * kTask; l < std::min(frequencies, (task + 1) * kTask); ++l) {
      sum.setZero();
      difference.setZero();
      for (const FormTerm& term : terms) add_column(term, l, frequencies, sum.data(), difference.data());
      double* cosine = out + l * size;
      for (Index k = l; k < frequencies; ++k) cosine[k] = (difference[k].real() + sum[k].real()) / 2;
      for (Index k = constants; k < frequencies; ++k) cosine[sines + k] = (sum[k].imag() - difference[k].imag()) / 2;
      if (l < constants) continue;
      double* sine = out + (sines + l) * size;
      for (Index k = l; k < frequencies; ++k) sine[sines + k] = (difference[k].real() - sum[k].real()) / 2;
    }
  });
}

}  // namespace physkern
