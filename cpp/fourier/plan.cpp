#include "fourier/plan.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "support/parallel.hpp"

namespace physkern {
namespace {

// Costs in cycles, fitted to timings over many grids on an AMD Zen 5. The optimum is flat, so they need not be exact.
constexpr double kDirectSum = 1.5 / kWidth;           // per row and complex output, in a matrix product
constexpr double kFeature = 1 + 8. / kWidth;          // per row and factor of that product
constexpr double kDirectValue = 4.5 / kWidth;         // per row, frequency and series
constexpr double kLocate = 4;                         // per row, axis and slab
constexpr double kSort = 8;                           // per row
constexpr double kShare = 12;                         // per row, when sorted rows cross between cores
constexpr double kSumsTerm = 0.55 / kWidth;           // per row and polynomial term
constexpr double kEvaluationTerm = 0.45 / kWidth;     // per row and polynomial term
constexpr double kLineTerm = 1.6 / kWidth;            // per row and term, without sorting
constexpr double kVisitTerm = 2 + 16. / kWidth;       // per term, each time that a cell is taken up
constexpr double kVisit = 900;                        // per visit, with the cache misses that more cells bring
constexpr double kTransformTerm = 12 + 40. / kWidth;  // per cell and term
constexpr double kSetUp = 4e4;

constexpr double kLineTableBytes = 256 << 10;  // each thread has one, which should stay in its second-level cache
constexpr double kTableBytes = 48 << 20;       // larger tables are cut into slabs
constexpr double kSliceBytes = 8 << 20;        // of rows that one thread sorts at a time
constexpr double kPrivateBytes = 48 << 20;     // over all threads; beyond it they share one table
constexpr double kRowsPerVisit = 192;
constexpr double kLargestPhase = 3.2;  // across half a cell; beyond it, monomials lose over a digit per axis

// The least 2^a, 3 2^a or 5 2^a that is at least n.
Index transform_length(double n) {
  Index best = 0;
  for (Index length : {1, 3, 5}) {
    while (static_cast<double>(length) < n) length *= 2;
    if (best == 0 || length < best) best = length;
  }
  return best;
}

// Of the band's highest wave, across half a cell.
std::vector<double> phases_of(const Band& band, const std::vector<Index>& steps) {
  std::vector<double> phases;
  for (std::size_t j = 0; j < steps.size(); ++j)
    phases.push_back(std::numbers::pi * static_cast<double>(band.modes[j]) / static_cast<double>(steps[j]));
  return phases;
}

// On a line, all bands have the same whole vectors of terms.
Index line_terms(const std::vector<Band>& bands, const std::vector<Index>& steps) {
  double most = 0;
  for (const Band& band : bands) most = std::max(most, Terms::estimate_size(phases_of(band, steps), band.tolerance));
  return round_up(static_cast<Index>(most), kWidth);
}

}  // namespace

std::optional<Plan> plan_pass(Pass pass, Index rows, const Axes& axes, const std::vector<Band>& bands,
                              Index wave_count) {
  const Index d = static_cast<Index>(axes.size());
  const double n = static_cast<double>(rows);
  const double waves = static_cast<double>(wave_count);
  const double factors = d == 1 ? 2 * waves : 2 * std::pow(2 * waves, d == 2 ? 0.5 : 0.6);
  double least = static_cast<double>(round_up(rows, 4 * kWidth)) *
                 (pass == Pass::sums ? kDirectSum * waves + kFeature * factors : kDirectValue * waves);
  std::optional<Plan> best;
  if (d > kMaxCellDimension || least < kSetUp) return best;

  double channels = 0;
  for (const Band& band : bands) channels += static_cast<double>(band.count);
  const double record_bytes = 8 * (static_cast<double>(d) + (pass == Pass::sums ? channels : 1));

  for (double phase = kLargestPhase; phase > 0.02; phase /= 1.12) {
    std::vector<Index> steps(d, 1);
    for (const Band& band : bands)
      for (Index j = 0; j < d; ++j)
        steps[j] = std::max(steps[j], transform_length(std::numbers::pi * static_cast<double>(band.modes[j]) / phase));
    const CellGrid grid(axes, steps);
    const double cells = static_cast<double>(grid.size()), layers = static_cast<double>(grid.layers);
    double terms = 0;
    for (const Band& band : bands)
      terms +=
          static_cast<double>(band.count) * (d == 1 ? static_cast<double>(line_terms(bands, steps))
                                                    : Terms::estimate_size(phases_of(band, steps), band.tolerance));

    // Thin slabs would repeat the transform along the first axis many times, so a large output earns a larger table.
    const double table_bytes = std::max(kTableBytes, 256 * waves);
    const double thickness = std::clamp(std::floor(table_bytes / (8 * terms * cells / layers)), 1.0, layers);
    const double slabs = std::ceil(layers / thickness);
    // A transform runs over the whole period, however little of it holds rows.
    const double padding =
        std::max(1.0, static_cast<double>(steps.back()) / (2 * static_cast<double>(grid.counts.back())));
    double cycles = kSetUp + n * slabs * kLocate * static_cast<double>(d) +
                    cells * terms * kTransformTerm * padding * (1 + (slabs - 1) / std::pow(8.0, d - 1));
    const double bytes = 8 * terms * cells;
    double batch = 0, tables = 1;
    if (d == 1 && bytes <= kLineTableBytes * std::max(1.0, channels / 2)) {
      tables = threads_for(n * terms * kLineTerm);
      tables *= std::clamp(std::floor(n / (tables * (1 << 20))), 1.0, 4.0);  // spare shares even out busy cores
      cycles += n * terms * kLineTerm + tables * bytes / 4;
    } else {
      const double team = pass == Pass::sums ? threads_for(n * (kSort + terms * kSumsTerm)) : 1;
      if (team * (bytes + kSliceBytes) <= kPrivateBytes && n > team * kRowsPerVisit * cells) tables = team;
      const double sharing = team / tables;  // threads that work on one batch
      // A batch may be as large as the table that it has to pay for a sweep of.
      const double batch_bytes = std::max(kSliceBytes * std::min(sharing, std::max(4.0, sharing / 4)),
                                          sharing > 1 ? std::min(bytes, kTableBytes) : 0);
      batch = std::min(std::max(kRowsPerVisit * cells, 32768 * sharing), batch_bytes / record_bytes);
      const double visits = cells * std::ceil(n / batch) * -std::expm1(-std::min(n, batch) / cells);
      cycles += n * (kSort + (sharing > 1 ? kShare : 0) + terms * (pass == Pass::sums ? kSumsTerm : kEvaluationTerm)) +
                visits * (kVisit + terms * kVisitTerm);
    }
    if (cycles < least) {
      least = cycles;
      best = Plan{grid,
                  {},
                  static_cast<Index>(std::ceil(layers / slabs)),
                  static_cast<Index>(std::ceil(batch)),
                  static_cast<Index>(tables)};
    }
  }
  if (best)
    for (const Band& band : bands)
      best->terms.push_back(d == 1 ? Terms(line_terms(bands, best->grid.steps))
                                   : Terms(phases_of(band, best->grid.steps), band.tolerance));
  return best;
}

}  // namespace physkern
