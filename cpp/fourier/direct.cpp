#include "fourier/direct.hpp"

#include <algorithm>
#include <numbers>

#include "support/buffer.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

constexpr int kVectors = 4;
constexpr Index kStrip = kVectors * kWidth;  // rows visited together
constexpr Index kBase = 64;
constexpr double kTaskCycles = 3e7;
using Strip = std::array<ComplexLanes, kVectors>;

// Each frequency written in base-64 digits, axis by axis. e_k is the product of one tabulated power per digit, and
// neighbours in lexicographic order share all but the last factors.
struct Digits {
  struct Place {
    Index axis, value, largest, zero;  // `zero` is where digit 0 sits in the table of powers
  };
  std::vector<Place> places;
  Index table_size = 0;
  std::vector<int> entries;  // frequency x place: positions in the table
  std::vector<int> shared;   // leading places that a frequency has in common with the one before

  explicit Digits(const Frequencies& k) {
    for (Index j = 0; j < k.cols(); ++j) {
      const Index top = k.col(j).cwiseAbs().maxCoeff();
      Index value = 1;
      while (top / value >= kBase) value *= kBase;
      for (; value > 0; value /= kBase) {
        const Index largest = std::min(kBase - 1, top / value);
        places.push_back({j, value, largest, table_size + largest});
        table_size += 2 * largest + 1;
      }
    }
    const int depth = static_cast<int>(places.size());
    entries.resize(k.rows() * depth);
    shared.resize(k.rows());
    for (Index f = 0; f < k.rows(); ++f) {
      int* own = &entries[f * depth];
      for (int p = 0; p < depth; ++p) {
        const Index whole = k(f, places[p].axis);
        own[p] = static_cast<int>(places[p].zero + (places[p].value == 1 ? whole : whole / places[p].value) % kBase);
      }
      if (f > 0) shared[f] = static_cast<int>(std::mismatch(own, own + depth - 1, own - depth).first - own);
    }
  }
};

// One thread's generator of e_k over a block of rows.
class Waves {
 public:
  Waves(const Digits& digits, const Rows& rows, const Axes& axes)
      : reader(rows, axes),
        digits_(digits),
        axes_(axes),
        turns_(rows.dimension() * kBlock),
        powers_(digits.table_size),
        products_(static_cast<Index>(digits.places.size())) {
    products_[0].fill(ComplexLanes::all(1));
  }

  void seek(Index start, Index count) {
    reader.seek(start, count);
    for (std::size_t j = 0; j < axes_.size(); ++j) reader.positions(j, 1, &turns_[j * kBlock]);
  }

  // Calls visit(k, e_k) for k in [first, last), on the strip that starts at `row` of the block.
  template <class Visit>
  void for_each(Index row, Index first, Index last, Visit visit) {
    tabulate(row);
    const Index leaf = static_cast<Index>(digits_.places.size()) - 1;
    for (Index k = first; k < last; ++k) {
      const int* entry = &digits_.entries[k * (leaf + 1)];
      for (Index p = k == first ? 0 : digits_.shared[k]; p < leaf; ++p)
        for (int v = 0; v < kVectors; ++v) products_[p + 1][v] = products_[p][v] * powers_[entry[p]][v];
      Strip wave;
      for (int v = 0; v < kVectors; ++v) wave[v] = products_[leaf][v] * powers_[entry[leaf]][v];
      visit(k, wave);
    }
  }

  BlockReader reader;

 private:
  void tabulate(Index row) {
    using Array = Eigen::Array<double, kStrip, 1>;
    for (const auto& place : digits_.places) {
      const Axis& axis = axes_[place.axis];
      const Array turn = static_cast<double>(place.value) *
                         (Array::Map(&turns_[place.axis * kBlock + row]) + (axis.origin() - axis.center) / axis.period);
      const Array angle = 2 * std::numbers::pi * (turn - turn.rint()), cos = angle.cos(), sin = angle.sin();
      Strip* power = &powers_[place.zero];
      power[0].fill(ComplexLanes::all(1));
      for (Index n = 1; n <= place.largest; ++n)
        for (int v = 0; v < kVectors; ++v) {
          const ComplexLanes base{Lanes::load(&cos[v * kWidth]), Lanes::load(&sin[v * kWidth])};
          power[n][v] = power[n - 1][v] * base;
          power[-n][v] = {power[n][v].re, Lanes::zero() - power[n][v].im};
        }
    }
  }

  const Digits& digits_;
  const Axes& axes_;
  Buffer<double> turns_;
  Buffer<Strip> powers_, products_;
};

// Calls visit(waves, start of the block, row in the block, rows in the strip) over all strips, in parallel.
template <class Visit>
void for_each_strip(const Rows& rows, const Axes& axes, const Frequencies& frequencies, double cycles_per_row,
                    Visit visit) {
  const Digits digits(frequencies);
  const int threads = threads_for(cycles_per_row * static_cast<double>(rows.count));
  const Index share = std::min(ceil_div(rows.count, 4 * threads), static_cast<Index>(kTaskCycles / cycles_per_row));
  const Index step = round_up(std::max<Index>(share, 1), kStrip);
  parallel_for(ceil_div(rows.count, step), threads, [&](Index task, int) {
    Waves waves(digits, rows, axes);
    const Index end = std::min(rows.count, (task + 1) * step);
    for (Index start = task * step; start < end; start += kBlock) {
      const Index count = std::min(kBlock, end - start);
      waves.seek(start, count);
      for (Index row = 0; row < count; row += kStrip) visit(waves, start, row, std::min(kStrip, count - row));
    }
  });
}

}  // namespace

Totals direct_sums(const Rows& rows, const Axes& axes, const Frequencies& frequencies, Complex* out) {
  const Digits digits(frequencies);
  const Index size = frequencies.rows(), channels = 1 + rows.targets();
  const int threads = threads_for(static_cast<double>(rows.count * size * channels));
  // Threads split the frequencies while those last, and only then the rows, so that private sums stay small.
  const Index bands = ceil_div(size, 1024), band = ceil_div(size, bands);
  const Index parts = std::clamp<Index>(ceil_div(2 * threads, bands), 1, ceil_div(rows.count, 2 * kStrip));
  const Index step = round_up(std::min(ceil_div(rows.count, parts), ceil_div(1 << 15, channels)), kStrip);
  Eigen::ArrayXXcd sums = Eigen::ArrayXXcd::Zero(size * channels, parts);
  std::vector<Totals> totals(parts * bands, Totals(rows.targets()));
  for (Index round = 0; round < rows.count; round += parts * step)
    parallel_for(parts * bands, threads, [&](Index task, int) {
      const Index part = task % parts, first = task / parts * band, last = std::min(size, first + band);
      const Index end = std::min(rows.count, round + (part + 1) * step);
      Waves waves(digits, rows, axes);
      Buffer<double> values(channels * kBlock);
      std::vector<ComplexLanes> running((last - first) * channels, ComplexLanes::zero());
      for (Index start = round + part * step; start < end; start += kBlock) {
        const Index count = std::min(kBlock, end - start);
        waves.seek(start, count);
        std::copy_n(waves.reader.weights(), kBlock, values.data());
        waves.reader.weighted_values(&values[kBlock], totals[task]);
        for (Index row = 0; row < count; row += kStrip)
          waves.for_each(row, first, last, [&](Index k, const Strip& wave) {
            for (Index c = 0; c < channels; ++c) {
              ComplexLanes sum = running[(k - first) * channels + c];
              for (int v = 0; v < kVectors; ++v)
                sum = mul_add(Lanes::load(&values[c * kBlock + row + v * kWidth]), wave[v], sum);
              running[(k - first) * channels + c] = sum;
            }
          });
      }
      for (std::size_t i = 0; i < running.size(); ++i) sums(first * channels + i, part) += running[i].sum();
    });
  Eigen::ArrayXcd::Map(out, size * channels) = sums.rowwise().sum();
  for (Index part = 1; part < parts; ++part) totals[0].add(totals[part]);
  return totals[0];
}

void direct_evaluate(const Rows& rows, const Axes& axes, const Frequencies& frequencies, const Complex* coefficients,
                     Index series, double* out) {
  const double cycles = static_cast<double>(frequencies.rows() * (1 + series));
  for_each_strip(rows, axes, frequencies, cycles, [&](Waves& waves, Index start, Index row, Index count) {
    std::vector<double> sums(series * kStrip);
    waves.for_each(row, 0, frequencies.rows(), [&](Index k, const Strip& wave) {
      for (Index s = 0; s < series; ++s) {
        const ComplexLanes c = ComplexLanes::all(coefficients[k * series + s]);
        for (int v = 0; v < kVectors; ++v)
          mul_sub(c.re, wave[v].re, c.im * wave[v].im).add_to(&sums[s * kStrip + v * kWidth]);
      }
    });
    for (Index i = 0; i < count; ++i)
      for (Index s = 0; s < series; ++s) out[(start + row + i) * series + s] = sums[s * kStrip + i];
  });
}

void features(const Rows& rows, const Axes& axes, const Frequencies& frequencies, const Complex* symbol, double* out) {
  const Index size = frequencies.rows(), constants = frequencies.row(0).isZero();
  const auto put = [&](const Lanes* strip, Index count, double* to) {
    if (count == kStrip) {
      for (int v = 0; v < kVectors; ++v) strip[v].store(to + v * kWidth);
    } else {
      std::copy_n(reinterpret_cast<const double*>(strip), count, to);
    }
  };
  const double cycles = 4 * static_cast<double>(size);
  for_each_strip(rows, axes, frequencies, cycles, [&](Waves& waves, Index start, Index row, Index count) {
    waves.for_each(row, 0, size, [&](Index k, const Strip& wave) {
      Lanes re[kVectors], im[kVectors];
      for (int v = 0; v < kVectors; ++v) {
        const ComplexLanes value = ComplexLanes::all(symbol[k]) * wave[v];
        re[v] = value.re;
        im[v] = value.im;
      }
      put(re, count, out + k * rows.count + start + row);
      if (k >= constants) put(im, count, out + (size + k - constants) * rows.count + start + row);
    });
  });
}

}  // namespace physkern
