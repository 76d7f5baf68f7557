#include "fourier/line.hpp"

#include <algorithm>

#include "support/parallel.hpp"

namespace physkern {
namespace {

// A row's moments are a few vectors, and go straight to its cell.
template <class Size, class Count>
void scatter_block(const std::int32_t* cells, const double* u, const double* weights, const double* values, Index count,
                   Size degree, Count targets, Lookahead ahead, double* table) {
  const Index stride = degree * (1 + targets);
  for (Index i = 0; i < count; i += kWidth) {
    ahead.touch(i);
    const Lanes x = Lanes::load(u + i), twice = x + x;
    Lanes before = x, current = Lanes::all(1);
    for (Index n = 0; n < degree; n += kWidth) {
      Lanes terms[kWidth];
      for (Lanes& term : terms) {
        term = current;
        current = mul_sub(twice, current, before);
        before = term;
      }
      transpose(terms);
      for (int r = 0; r < kWidth; ++r) {
        double* out = table + cells[i + r] * stride + n;
        mul_add(terms[r], Lanes::all(weights[i + r]), Lanes::load(out)).store(out);
        for (Index t = 0; t < targets; ++t) {
          out += degree;
          mul_add(terms[r], Lanes::all(values[t * kBlock + i + r]), Lanes::load(out)).store(out);
        }
      }
    }
  }
}

// Rows in order, such as a time series, would each wait for the one before to be stored. Their lanes run over rows.
void add_block_to_cell(const double* u, const double* channel, Index degree, Lookahead ahead, double* out) {
  for (Index first = 0; first < degree; first += 8) {
    Lanes sums[8];
    for (Lanes& sum : sums) sum = Lanes::zero();
    for (Index i = 0; i < kBlock; i += kWidth) {
      ahead.touch(i);
      const Lanes x = Lanes::load(u + i), twice = x + x;
      Lanes current = Lanes::load(channel + i), before = current * x;
      const auto step = [&] { return before = std::exchange(current, mul_sub(twice, current, before)); };
      for (Index n = 0; n < first; ++n) step();
      for (Lanes& sum : sums) sum = sum + step();
    }
    for (Index n = 0; n < 8 && first + n < degree; n += kWidth) sum_each(sums + n).add_to(out + first + n);
  }
}

}  // namespace

Moments line_moments(const Rows& rows, const Axes& axes, const Plan& plan) {
  const Index degree = plan.terms[0].size(), stride = degree * (1 + rows.targets()), size = plan.grid.size() * stride;
  Moments moments{Buffer<double>(size), stride, Totals(rows.targets())};
  std::fill_n(moments.table.data(), size, 0.0);
  BlockReader reader(rows, axes);
  Buffer<double> table(size), values(rows.targets() * kBlock);
  alignas(64) std::int32_t cells[kBlock];
  alignas(64) double u[kBlock];
  // A fresh table for each stretch of rows keeps rounding errors from growing with their number.
  constexpr Index kStretch = 1 << 17;
  parallel_for(ceil_div(rows.count, kStretch), 1, [&](Index stretch, int) {
    std::fill_n(table.data(), size, 0.0);
    for (Index start = stretch * kStretch; start < std::min(rows.count, (stretch + 1) * kStretch); start += kBlock) {
      const Index count = std::min(kBlock, rows.count - start);
      reader.seek(start, count);
      plan.grid.locate(reader, cells, u);
      reader.weighted_values(values.data(), moments.totals);
      const Lookahead ahead = reader.lookahead(rows.x[0], rows.last_column());
      const auto scatter = [&](auto terms, auto targets) {
        scatter_block(cells, u, reader.weights(), values.data(), count, terms, targets, ahead, table.data());
      };
      if (cells[0] == cells[kBlock - 1] && std::count(cells, cells + kBlock, cells[0]) == kBlock) {
        for (Index c = 0; c <= rows.targets(); ++c)
          add_block_to_cell(u, c ? &values[(c - 1) * kBlock] : reader.weights(), degree, ahead,
                            &table[cells[0] * stride + c * degree]);
      } else if (degree == 8 && rows.targets() == 1) {  // the usual plan, unrolled
        scatter(std::integral_constant<Index, 8>{}, std::integral_constant<Index, 1>{});
      } else {
        scatter(degree, rows.targets());
      }
    }
    Eigen::ArrayXd::Map(moments.table.data(), size) += Eigen::ArrayXd::Map(table.data(), size);
  });
  return moments;
}

}  // namespace physkern
