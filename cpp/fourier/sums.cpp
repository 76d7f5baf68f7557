#include "fourier/sums.hpp"

#include <algorithm>

#include "fourier/direct.hpp"
#include "fourier/expansion.hpp"
#include "fourier/moments.hpp"

namespace physkern {
namespace {

using HalfBoxes = Eigen::Array<Complex, Eigen::Dynamic, Eigen::Dynamic>;  // a column per channel

std::vector<Index> half_box_frequencies(const std::vector<Index>& modes) {
  const Index d = static_cast<Index>(modes.size()), size = half_box_size(modes);
  const auto lowest = [&](Index j) { return j + 1 == d ? 0 : -modes[j]; };
  std::vector<Index> list(size * d);
  for (Index j = 0; j < d; ++j) list[j] = lowest(j);
  for (Index f = 1; f < size; ++f) {
    Index* k = std::copy_n(&list[(f - 1) * d], d, &list[f * d]) - d;
    for (Index j = d - 1; ++k[j] > modes[j]; --j) k[j] = lowest(j);
  }
  return list;
}

// Fills `out` with the last of the rows' channels.
Totals by_direct_route(const Rows& rows, const Axes& axes, const std::vector<Index>& modes, HalfBoxes& out) {
  const std::vector<Index> list = half_box_frequencies(modes);
  HalfBoxes sums(1 + rows.targets(), out.rows());
  const Totals totals = direct_sums(rows, axes, Frequencies(list.data(), out.rows(), rows.dimension()), sums.data());
  out = sums.bottomRows(out.cols()).transpose();
  return totals;
}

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
  HalfBoxes weight_half = HalfBoxes::Zero(half_box_size(weight_modes), 1);
  HalfBoxes value_half = HalfBoxes::Zero(half_box_size(value_modes), targets);
  const std::vector<Band> bands{{weight_modes, 1, tolerance}, {value_modes, targets, std::max(tolerance / 100, 1e-16)}};
  Totals totals(targets);

  if (const auto plan = plan_pass(Pass::sums, rows.count, axes, bands, weight_half.size() + value_half.size())) {
    const Expansion of_weights(axes, plan->grid, weight_modes, plan->terms[0]);
    const Expansion of_values(axes, plan->grid, value_modes, plan->terms[1]);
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
  } else {
    by_direct_route(Rows{rows.count, rows.x, rows.weight, {}, {}}, axes, weight_modes, weight_half);
    totals = by_direct_route(rows, axes, value_modes, value_half);
  }
  complete(weight_half, weight_modes, weights);
  complete(value_half, value_modes, values);
  return totals;
}

}  // namespace physkern
