#include "fourier/sums.hpp"

#include <algorithm>

#include "fourier/expansion.hpp"
#include "fourier/moments.hpp"
#include "fourier/separable.hpp"

namespace physkern {
namespace {

using HalfBoxes = Eigen::Array<Complex, Eigen::Dynamic, Eigen::Dynamic>;  // a column per channel

// The sum at -k is the conjugate of that at k.
void complete(const HalfBoxes& halves, const std::vector<Index>& modes, Complex* full) {
  const Index m = modes.back(), lines = halves.rows() / (m + 1), size = lines * (2 * m + 1);
  for (Index c = 0; c < halves.cols(); ++c, full += size)
    for (Index line = 0; line < lines; ++line)
      for (Index k = 0; k <= m; ++k) {
        const Index at = line * (2 * m + 1) + m + k;
        full[at] = halves(line * (m + 1) + k, c);
        full[size - 1 - at] = std::conj(full[at]);
      }
}

}  // namespace

Totals fourier_sums(const Rows& rows, const Axes& axes, const std::vector<Index>& weight_modes,
                    const std::vector<Index>& value_modes, double tolerance, Complex* weights, Complex* values) {
  const Index targets = rows.targets();
  const std::vector<Band> bands{{weight_modes, 1, tolerance}, {value_modes, targets, std::max(tolerance / 100, 1e-16)}};
  const auto plan = plan_pass(Pass::sums, rows.count, axes, bands,
                              half_box_size(weight_modes) + targets * half_box_size(value_modes));
  if (!plan) {
    const Totals totals = separable_sums(Rows{rows.count, rows.x, rows.weight, {}, {}}, axes, weight_modes, weights);
    return targets ? separable_sums(rows, axes, value_modes, values) : totals;
  }

  HalfBoxes weight_half = HalfBoxes::Zero(half_box_size(weight_modes), 1);
  HalfBoxes value_half = HalfBoxes::Zero(half_box_size(value_modes), targets);
  const Expansion of_weights(axes, plan->grid, weight_modes, plan->terms[0]);
  const Expansion of_values(axes, plan->grid, value_modes, plan->terms[1]);
  Totals totals(targets);
  for (Index first = 0; first < plan->grid.layers; first += plan->thickness) {
    const CellGrid slab = plan->grid.slab(first, plan->thickness);
    const Moments moments = cell_moments(rows, axes, *plan, slab);
    const double* channel = moments.table.data();
    of_weights.add_sums(slab, channel, moments.stride, weight_half.data());
    channel += plan->terms[0].size();
    for (Index t = 0; t < targets; ++t, channel += plan->terms[1].size())
      of_values.add_sums(slab, channel, moments.stride, &value_half(0, t));
    totals = moments.totals;
  }
  complete(weight_half, weight_modes, weights);
  complete(value_half, value_modes, values);
  return totals;
}

}  // namespace physkern
