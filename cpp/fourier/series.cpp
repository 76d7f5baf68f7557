#include "fourier/series.hpp"

#include <algorithm>
#include <map>

#include "fourier/direct.hpp"
#include "fourier/expansion.hpp"
#include "fourier/plan.hpp"
#include "fourier/sorter.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

constexpr int kVectors = 4;
constexpr Index kStrip = kVectors * kWidth;
using Strip = std::array<Lanes, kVectors>;

// The polynomials of a slab: those of series s on cell c start at table + (c series + s) terms.
struct Polynomials {
  Buffer<double> table;
  Index series, terms;

  const double* of(Index cell, Index s) const { return &table[(cell * series + s) * terms]; }
};

// Rewrites Chebyshev coefficients as those of monomials, which Horner's rule takes at one operation each.
void to_monomials(Polynomials& polynomials, const Terms& set, Index d, Index count) {
  const Index degree = set.degrees(), terms = set.size();
  Eigen::MatrixXd chebyshev = Eigen::MatrixXd::Identity(degree, degree);  // column n holds T_n
  for (Index n = 2; n < degree; ++n) {
    chebyshev.col(n) = -chebyshev.col(n - 2);
    chebyshev.col(n).tail(degree - 1) += 2 * chebyshev.col(n - 1).head(degree - 1);
  }
  std::vector<std::vector<Index>> lines;  // terms that differ on one axis only
  for (Index j = 0; j < d; ++j) {
    std::map<MultiIndex, std::vector<Index>> by_foot;
    for (Index term = 0; term < terms; ++term) {
      MultiIndex foot = set.indices()[term];
      foot[j] = 0;
      by_foot[foot].push_back(term);
    }
    for (auto& entry : by_foot) lines.push_back(std::move(entry.second));
  }

  constexpr Index kTask = 4 * kStrip;
  parallel_for(ceil_div(count, kTask), threads_for(4 * static_cast<double>(count * terms)), [&](Index task, int) {
    Eigen::Array<double, kStrip, Eigen::Dynamic> strip = decltype(strip)::Zero(kStrip, terms);
    for (Index first = task * kTask; first < std::min(count, (task + 1) * kTask); first += kStrip) {
      auto stored = Eigen::ArrayXXd::Map(&polynomials.table[first * terms], terms, std::min(kStrip, count - first));
      strip.topRows(stored.cols()) = stored.transpose();
      for (const auto& line : lines)
        for (std::size_t power = 0; power < line.size(); ++power) {
          Eigen::Array<double, kStrip, 1> sum = decltype(sum)::Zero();
          for (std::size_t n = power; n < line.size(); n += 2) sum += chebyshev(power, n) * strip.col(line[n]);
          strip.col(line[power]) = sum;
        }
      stored = strip.topRows(stored.cols()).transpose();
      strip.setZero();
    }
  });
}

// The length of every run of terms, in the order in which Horner's rule takes them up.
std::vector<Index> horner_lengths(const Terms& terms, Index d) {
  std::vector<std::vector<Terms::Run>> runs;
  for (Index j = 0; j < d; ++j) runs.push_back(terms.runs(j));
  std::vector<Index> lengths;
  const auto take = [&](auto& self, Index j) -> void {
    const Index length = lengths.emplace_back(runs[j].back().length);
    runs[j].pop_back();
    for (Index n = 0; n < length && j + 1 < d; ++n) self(self, j + 1);
  };
  take(take, 0);
  return lengths;
}

// Horner's rule in D variables, reading the coefficients backwards from `end`. Variable j is at u + j kBlock.
template <int D>
EIGEN_ALWAYS_INLINE Strip horner(const double*& end, const Index*& lengths, const double* u) {
  Strip sum;
  if constexpr (D == 0) {
    sum.fill(Lanes::all(*--end));
  } else {
    const Index length = *lengths++;
    sum = horner<D - 1>(end, lengths, u + kBlock);
    for (Index n = 1; n < length; ++n) {
      const Strip coefficient = horner<D - 1>(end, lengths, u + kBlock);
      for (int v = 0; v < kVectors; ++v) sum[v] = mul_add(sum[v], Lanes::load(u + v * kWidth), coefficient[v]);
    }
  }
  return sum;
}

template <int D>
void evaluate_strips(const double* polynomial_end, const Index* all_lengths, const double* u, Index count,
                     double* __restrict values) {
  for (Index i = 0; i < count; i += kStrip) {
    const double* end = polynomial_end;
    const Index* lengths = all_lengths;
    const Strip sum = horner<D>(end, lengths, u + i);
    for (int v = 0; v < kVectors; ++v) sum[v].store(values + i + v * kWidth);
  }
}

void evaluate_sorted(const Rows& rows, const Axes& axes, const Plan& plan, const CellGrid& slab,
                     const Polynomials& polynomials, double* out) {
  const Index d = rows.dimension(), series = polynomials.series;
  const auto evaluate = d == 1 ? evaluate_strips<1> : d == 2 ? evaluate_strips<2> : evaluate_strips<3>;
  const std::vector<Index> lengths = horner_lengths(plan.terms[0], d);
  const int threads = threads_for(static_cast<double>(rows.count * (20 + series * polynomials.terms / 8)));
  const Index tasks = round_up(ceil_div(rows.count, plan.batch), threads), step = ceil_div(rows.count, tasks);
  std::vector<SortedSlice> slices;
  for (int t = 0; t < threads; ++t) slices.emplace_back(rows, axes, SortedSlice::Payload::row_number, slab, step);
  parallel_for(ceil_div(rows.count, step), threads, [&](Index task, int thread) {
    SortedSlice& slice = slices[thread];
    slice.sort(task * step, std::min(rows.count, (task + 1) * step));
    double* const own = out + task * step * series;
    alignas(64) double fields[(kMaxCellDimension + 1) * kBlock] = {}, values[kBlock];
    const double* numbers = fields + d * kBlock;
    for (Index cell = 0, cells = slab.size(); cell < cells; ++cell)
      for (Index first = 0, end = slice.rows_in(cell); first < end; first += kBlock) {
        const Index count = std::min(kBlock, end - first);
        slice.unpack(cell, first, count, fields, kBlock);
        for (Index i = 0; i < count; ++i) prefetch(own + static_cast<Index>(numbers[i]) * series);
        for (Index s = 0; s < series; ++s) {
          evaluate(polynomials.of(cell, s) + polynomials.terms, lengths.data(), fields, count, values);
          for (Index i = 0; i < count; ++i) own[static_cast<Index>(numbers[i]) * series + s] = values[i];
        }
      }
  });
}

// On a line, each row fetches its cell's few vectors of coefficients.
void evaluate_line(const Rows& rows, const Axes& axes, const CellGrid& grid, const Polynomials& polynomials,
                   double* out) {
  const Index series = polynomials.series, degree = polynomials.terms;
  const int threads = threads_for(static_cast<double>(rows.count * series * degree));
  const Index step = round_up(std::min<Index>(ceil_div(rows.count, threads), 1 << 18), kBlock);
  parallel_for(ceil_div(rows.count, step), threads, [&](Index task, int) {
    BlockReader reader(rows, axes);
    alignas(64) std::int32_t cells[kBlock];
    alignas(64) double u[kBlock], scratch[kBlock];
    for (Index start = task * step; start < std::min(rows.count, (task + 1) * step); start += kBlock) {
      const Index count = std::min(kBlock, rows.count - start), stride = series * degree;
      reader.seek(start, count);
      grid.locate(reader, cells, u);
      const Lookahead ahead = reader.lookahead(rows.x[0], rows.x[0]);
      double* const values = series == 1 && count == kBlock ? out + start : scratch;
      for (Index s = 0; s < series; ++s) {
        const double* table = polynomials.of(0, s);
        const auto evaluate = [&](auto terms) {
          for (Index i = 0; i < count; i += kWidth) {
            ahead.touch(i);
            const Lanes x = Lanes::load(u + i);
            Lanes sum = Lanes::zero(), coefficients[kWidth];
            for (Index n = terms - kWidth; n >= 0; n -= kWidth) {
              for (int r = 0; r < kWidth; ++r) coefficients[r] = Lanes::load(table + cells[i + r] * stride + n);
              transpose(coefficients);
              for (int r = kWidth - 1; r >= 0; --r) sum = mul_add(sum, x, coefficients[r]);
            }
            sum.store(values + i);
          }
        };
        degree == 8 ? evaluate(std::integral_constant<Index, 8>{}) : evaluate(degree);  // the usual plan, unrolled
        if (values == scratch)
          for (Index i = 0; i < count; ++i) out[(start + i) * series + s] = values[i];
      }
    }
  });
}

// Re(c e_k) = Re(conj(c) e_{-k}) moves any frequency into the half box.
Eigen::ArrayXXcd to_half_boxes(const Frequencies& k, const std::vector<Index>& modes, const Complex* coefficients,
                               Index series) {
  const Index last = k.cols() - 1;
  Eigen::ArrayXXcd boxes = Eigen::ArrayXXcd::Zero(half_box_size(modes), series);
  for (Index f = 0; f < k.rows(); ++f) {
    const Index sign = k(f, last) < 0 ? -1 : 1;
    Index at = 0;
    for (Index j = 0; j < last; ++j) at = at * (2 * modes[j] + 1) + modes[j] + sign * k(f, j);
    at = at * (modes[last] + 1) + sign * k(f, last);
    for (Index s = 0; s < series; ++s)
      boxes(at, s) += sign < 0 ? std::conj(coefficients[f * series + s]) : coefficients[f * series + s];
  }
  return boxes;
}

}  // namespace

void evaluate_series(const Rows& rows, const Axes& axes, const Frequencies& frequencies, const Complex* coefficients,
                     Index series, double tolerance, double* out) {
  const Index d = rows.dimension();
  std::vector<Index> modes(d);
  for (Index j = 0; j < d; ++j) modes[j] = frequencies.col(j).cwiseAbs().maxCoeff();
  const auto plan =
      plan_pass(Pass::evaluation, rows.count, axes, {{modes, series, tolerance}}, frequencies.rows() * series);
  if (!plan) return direct_evaluate(rows, axes, frequencies, coefficients, series, out);

  const Index terms = plan->terms[0].size();
  const Expansion expansion(axes, plan->grid, modes, plan->terms[0]);
  const Eigen::ArrayXXcd boxes = to_half_boxes(frequencies, modes, coefficients, series);
  for (Index first = 0; first < plan->grid.layers; first += plan->thickness) {
    const CellGrid slab = plan->grid.slab(first, plan->thickness);
    Polynomials polynomials{Buffer<double>(slab.size() * series * terms), series, terms};
    for (Index s = 0; s < series; ++s)
      expansion.expand(slab, &boxes(0, s), &polynomials.table[s * terms], series * terms);
    to_monomials(polynomials, plan->terms[0], d, slab.size() * series);
    if (plan->batch == 0) {
      evaluate_line(rows, axes, slab, polynomials, out);
    } else {
      evaluate_sorted(rows, axes, *plan, slab, polynomials, out);
    }
  }
}

}  // namespace physkern
