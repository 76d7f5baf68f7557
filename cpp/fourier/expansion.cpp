#include "fourier/expansion.hpp"

#include <algorithm>
#include <cmath>

#include "support/buffer.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

// e_n J_n(a) for n < count, from J_n = (a / 2)^n F_n / n! and the recurrence that is stable downwards,
// F_{n-1} = F_n - (a / 2)^2 F_{n+1} / (n (n + 1)).
void bessel_row(double a, Index count, double* out) {
  const double square = a * a / 4;
  const auto by_series = [&](double n) {
    double sum = 1, term = 1;
    for (double s = 1; std::abs(term) > 1e-17; ++s) sum += term *= -square / (s * (s + n));
    return sum;
  };
  double n = static_cast<double>(count), above = by_series(n + 1), current = by_series(n);
  for (Index i = count - 1; i >= 0; --i, --n) {
    out[i] = current - square / (n * (n + 1)) * above;
    above = std::exchange(current, out[i]);
  }
  double scale = 2;
  for (Index i = 1; i < count; ++i) out[i] *= scale *= a / static_cast<double>(2 * i);
}

// i^n for n = first, first + 1, ..., and zero from n = end on.
ComplexLanes powers_of_i(Index first, Index end) {
  double re[kWidth], im[kWidth];
  for (Index v = 0, n = first; v < kWidth; ++v, ++n) {
    const double sign = n >= end ? 0 : n % 4 < 2 ? 1 : -1;
    re[v] = n % 2 ? 0 : sign;
    im[v] = n % 2 ? sign : 0;
  }
  return {Lanes::load(re), Lanes::load(im)};
}

ComplexLanes load_terms(const double* from, Index) { return {Lanes::load(from), Lanes::zero()}; }

ComplexLanes load_terms(const Complex* from, Index count) {
  double re[kWidth] = {}, im[kWidth] = {};
  for (Index v = 0; v < count; ++v) re[v] = from[v].real(), im[v] = from[v].imag();
  return {Lanes::load(re), Lanes::load(im)};
}

template <class T>
void store_terms(ComplexLanes value, Index count, T* to) {
  double re[kWidth], im[kWidth];
  value.re.store(re);
  value.im.store(im);
  for (Index v = 0; v < kWidth; ++v) {
    if (v >= count) break;
    if constexpr (std::is_same_v<T, double>) {
      to[v] = re[v];
    } else {
      to[v] = {re[v], im[v]};
    }
  }
}

// Steps through an array of this length cyclically.
struct Cyclic {
  Index at, length;
  Cyclic(Index start, Index size) : at((start % size + size) % size), length(size) {}
  Index next() { return std::exchange(at, at + 1 == length ? 0 : at + 1); }
};

}  // namespace

Index half_box_size(const std::vector<Index>& modes) {
  Index size = modes.back() + 1;
  for (std::size_t j = 0; j + 1 < modes.size(); ++j) size *= 2 * modes[j] + 1;
  return size;
}

// One axis turns  terms[outer][cell][inner][multi-index of axes <= j]
// into or out of  waves[outer][frequency][inner][multi-index of axes < j],
// where `outer` runs over the cells of earlier axes and `inner` over the frequencies of later ones.
struct Expansion::Stage {
  const AxisFactors& axis;
  Index outer, inner, first_cell, cells, term_stride;

  Index prefixes() const { return static_cast<Index>(axis.starts.size()) - 1; }
  Index term_size() const { return outer * cells * inner * term_stride; }
  Index wave_size() const { return outer * axis.count * inner * prefixes(); }
};

Expansion::Expansion(const Axes& axes, const CellGrid& grid, const std::vector<Index>& modes, const Terms& terms)
    : row_(round_up(terms.degrees(), kWidth)) {
  for (Index j = 0; j < grid.dimension(); ++j) {
    const Index lowest = j + 1 == grid.dimension() ? 0 : -modes[j], count = modes[j] - lowest + 1;
    AxisFactors axis{
        lowest, count, LaneTransform(grid.steps[j]), std::vector<Complex>(count), std::vector<double>(count * row_),
        {0}};
    for (const Terms::Run& run : terms.runs(j)) axis.starts.push_back(axis.starts.back() + run.length);
    const Index degree = terms.degrees(j);
    const double steps = static_cast<double>(grid.steps[j]);
    const double first_centre = (axes[j].origin() - axes[j].center) / axes[j].period + 0.5 / steps;  // in turns
    constexpr Index kTask = 1024;
    parallel_for(ceil_div(count, kTask), threads_for(400 * static_cast<double>(count)), [&](Index task, int) {
      for (Index q = task * kTask; q < std::min(count, (task + 1) * kTask); ++q) {
        const double k = static_cast<double>(lowest + q), turns = k * first_centre;
        axis.phases[q] = std::polar(1.0, 2 * std::numbers::pi * (turns - std::rint(turns)));
        bessel_row(std::numbers::pi * k / steps, degree, &axis.bessel[q * row_]);
      }
    });
    factors_.push_back(std::move(axis));
  }
}

Expansion::Stage Expansion::stage(const CellGrid& slab, Index axis, Index stride) const {
  Stage stage{factors_[axis], 1, 1, axis == 0 ? slab.first : 0, slab.counts[axis], stride};
  for (Index j = 0; j < axis; ++j) stage.outer *= slab.counts[j];
  for (Index j = axis + 1; j < slab.dimension(); ++j) stage.inner *= factors_[j].count;
  if (axis + 1 < slab.dimension()) stage.term_stride = stage.axis.starts.back();
  return stage;
}

// Calls visit(offset in terms, offset in waves, first degree, end of degrees, two lines of scratch) for each vector
// of degrees on each line.
template <class Visit>
void Expansion::for_each_line(const Stage& stage, Visit visit) const {
  const Index lines = stage.outer * stage.inner, length = stage.axis.transform.length();
  const int threads =
      threads_for(20. * static_cast<double>(lines * length * ceil_div(stage.axis.starts.back(), kWidth)));
  const Index step = std::clamp<Index>(lines / (8 * threads), 1, 8);
  std::vector<Buffer<ComplexLanes>> scratch(threads);
  parallel_for(ceil_div(lines, step), threads, [&](Index task, int thread) {
    if (!scratch[thread].data()) scratch[thread] = Buffer<ComplexLanes>(2 * length);
    for (Index line = task * step; line < std::min(lines, (task + 1) * step); ++line) {
      const Index outer = line / stage.inner, inner = line % stage.inner;
      const Index terms = (outer * stage.cells * stage.inner + inner) * stage.term_stride;
      const Index waves = (outer * stage.axis.count * stage.inner + inner) * stage.prefixes();
      for (Index p = 0; p < stage.prefixes(); ++p)
        for (Index n = 0, end = stage.axis.starts[p + 1] - stage.axis.starts[p]; n < end; n += kWidth)
          visit(terms + stage.axis.starts[p] + n, waves + p, n, end, scratch[thread].data());
    }
  });
}

template <class T>
void Expansion::contract(const Stage& stage, const T* terms, Complex* waves) const {
  const AxisFactors& axis = stage.axis;
  const Index length = axis.transform.length();
  const Index cell_step = stage.inner * stage.term_stride, wave_step = stage.inner * stage.prefixes();
  for_each_line(stage, [&](Index term, Index wave, Index n, Index end, ComplexLanes* line) {
    const ComplexLanes rotation = powers_of_i(n, end);
    std::fill_n(line, length, ComplexLanes::zero());
    for (Index c = 0; c < stage.cells; ++c)
      line[stage.first_cell + c] =
          load_terms(terms + term + c * cell_step, std::min<Index>(kWidth, end - n)) * rotation;
    const ComplexLanes* spectrum = axis.transform(line, line + length);
    Cyclic k(axis.lowest, length);
    for (Index q = 0; q < axis.count; ++q) {
      const ComplexLanes product =
          mul_add(Lanes::load(&axis.bessel[q * row_ + n]), spectrum[k.next()], ComplexLanes::zero());
      waves[wave + q * wave_step] += times(axis.phases[q], product.sum());
    }
  });
}

template <class T>
void Expansion::spread(const Stage& stage, const Complex* waves, T* terms) const {
  const AxisFactors& axis = stage.axis;
  const Index length = axis.transform.length();
  const Index cell_step = stage.inner * stage.term_stride, wave_step = stage.inner * stage.prefixes();
  for_each_line(stage, [&](Index term, Index wave, Index n, Index end, ComplexLanes* line) {
    std::fill_n(line, length, ComplexLanes::zero());
    Cyclic k(axis.lowest, length);
    for (Index q = 0; q < axis.count; ++q) {
      ComplexLanes& slot = line[k.next()];
      const ComplexLanes value = ComplexLanes::all(times(axis.phases[q], waves[wave + q * wave_step]));
      slot = mul_add(Lanes::load(&axis.bessel[q * row_ + n]), value, slot);
    }
    const ComplexLanes* cells = axis.transform(line, line + length) + stage.first_cell;
    const ComplexLanes rotation = powers_of_i(n, end);
    for (Index c = 0; c < stage.cells; ++c) store_terms(cells[c] * rotation, end - n, terms + term + c * cell_step);
  });
}

void Expansion::add_sums(const CellGrid& slab, const double* moments, Index stride, Complex* half_box) const {
  Buffer<Complex> terms;
  for (Index j = slab.dimension() - 1; j >= 0; --j) {
    const Stage current = stage(slab, j, stride);
    const Index size = j == 0 ? 0 : current.wave_size();
    Buffer<Complex> waves(size);
    parallel_fill(waves.data(), size, Complex{});
    Complex* out = j == 0 ? half_box : waves.data();
    terms.data() ? contract(current, terms.data(), out) : contract(current, moments, out);
    terms = std::move(waves);
  }
}

void Expansion::expand(const CellGrid& slab, const Complex* half_box, double* coefficients, Index stride) const {
  Buffer<Complex> waves;
  for (Index j = 0; j < slab.dimension(); ++j) {
    const Stage current = stage(slab, j, stride);
    const Complex* in = j == 0 ? half_box : waves.data();
    if (j + 1 == slab.dimension()) return spread(current, in, coefficients);
    Buffer<Complex> terms(current.term_size());
    spread(current, in, terms.data());
    waves = std::move(terms);
  }
}

}  // namespace physkern
