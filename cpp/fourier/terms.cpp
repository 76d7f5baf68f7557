#include "fourier/terms.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace physkern {
namespace {

// exp(i a u) = sum_n e_n i^n J_n(a) T_n(u), where e_n |J_n(a)| is at most 1.2 and at most 2 (a / 2)^n / n!.
struct AxisBounds {
  static constexpr int kDegrees = 48;
  std::array<double, kDegrees + 1> of{}, from{};  // on the term n, which never grows with n; on all from n on

  explicit AxisBounds(double phase) {
    double power = 2;
    for (int n = 0; n < kDegrees; ++n, power *= phase / (2 * n)) of[n] = std::min(1.2, power);
    std::partial_sum(of.rbegin(), of.rend(), from.rbegin());
  }
};

// Visits the terms that extend `index` from `axis` on and whose bound is at least `least`. `size` is the product of the
// bounds on earlier axes. Returns the sum of the bounds of the other such terms.
template <class Visit>
double visit_large(const std::vector<AxisBounds>& axes, std::size_t axis, MultiIndex index, double size, double least,
                   Visit visit) {
  double largest_later = 1, all_later = 1, dropped = 0;
  for (std::size_t j = axis + 1; j < axes.size(); ++j) largest_later *= axes[j].of[0], all_later *= axes[j].from[0];
  for (int& n = index.at(axis); size * axes[axis].of[n] * largest_later >= least; ++n) {
    if (axis + 1 < axes.size()) {
      dropped += visit_large(axes, axis + 1, index, size * axes[axis].of[n], least, visit);
    } else {
      visit(index);
    }
  }
  return dropped + size * axes[axis].from[index[axis]] * all_later;
}

}  // namespace

// High powers of one variable weigh far less than mixed terms of their total degree, so the set is rounded at its tips.
Terms::Terms(const std::vector<double>& phases, double tolerance) {
  const std::vector<AxisBounds> axes(phases.begin(), phases.end());
  double least = tolerance;
  for (double dropped; (dropped = visit_large(axes, 0, {}, 1, least, [](MultiIndex) {})) > tolerance;)
    least *= std::clamp(tolerance / dropped, 0.1, 0.8);
  visit_large(axes, 0, {}, 1, least, [&](MultiIndex index) { indices_.push_back(index); });
}

Terms::Terms(Index count) {
  for (int n = 0; n < count; ++n) indices_.push_back({n});
}

// The terms of total degree p are bounded by 2^d (sum_j a_j / 2)^p / p!, and they fall faster than geometrically.
double Terms::estimate_size(const std::vector<double>& phases, double tolerance) {
  const double half_phase = std::accumulate(phases.begin(), phases.end(), 0.0) / 2, d = phases.size();
  double bound = std::exp2(d), degree = 0, size = 1;
  while (bound > tolerance) bound *= half_phase / ++degree;
  if (d > 1 && bound > 0) degree -= std::log(bound / tolerance) / std::log(half_phase / degree);
  for (double j = 0; j < d; ++j) size *= (degree + j) / (j + 1);
  return size;
}

Index Terms::degrees(Index axis) const {
  return 1 + std::ranges::max(indices_, {}, [&](const MultiIndex& index) { return index[axis]; })[axis];
}

Index Terms::degrees() const { return std::max({degrees(0), degrees(1), degrees(2)}); }

std::vector<Terms::Run> Terms::runs(Index axis) const {
  std::vector<Run> found;
  for (const MultiIndex& index : indices_) {
    if (std::any_of(index.begin() + axis + 1, index.end(), [](int n) { return n > 0; })) continue;
    if (index[axis] == 0) found.push_back({index, 0});
    ++found.back().length;
  }
  return found;
}

}  // namespace physkern
