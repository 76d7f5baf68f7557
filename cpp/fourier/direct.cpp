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
  struct Run {
    Index first, shared;  // its first frequency, and the leading places which that has in common with the one before
  };
  std::vector<Place> places;
  Index table_size = 0;
  std::vector<int> entries;  // frequency x place: positions in the table
  std::vector<Run> runs;     // and one that starts at the end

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
    for (Index f = 0; f < k.rows(); ++f) {
      int* own = &entries[f * depth];
      for (int p = 0; p < depth; ++p) {
        const Index whole = k(f, places[p].axis);
        own[p] = static_cast<int>(places[p].zero + (places[p].value == 1 ? whole : whole / places[p].value) % kBase);
      }
      const Index shared = f == 0 ? 0 : std::mismatch(own, own + depth - 1, own - depth).first - own;
      if (f == 0 || shared < depth - 1) runs.push_back({f, shared});
    }
    runs.push_back({k.rows(), 0});
  }
};

// One thread's generator of e_k over a block of rows.
class Waves {
 public:
  Waves(const Digits& digits, const Rows& rows, const Axes& axes)
      : reader_(rows, axes),
        digits_(digits),
        axes_(axes),
        leaf_(std::ssize(digits.places) - 1),
        turns_(rows.dimension() * kBlock),
        powers_(digits.table_size),
        products_(leaf_ + 1) {
    products_[0].fill(ComplexLanes::all(1));
  }

  void seek(Index start, Index count) {
    reader_.seek(start, count);
    for (std::size_t j = 0; j < axes_.size(); ++j) reader_.positions(j, 1, &turns_[j * kBlock]);
  }

  // On the strip that starts at `row` of the block, calls visit(first, last, common) for each run of frequencies that
  // differ only in their last digit. There, e_k = common * last_factor(k).
  template <class Visit>
  void for_each_run(Index row, Visit visit) {
    tabulate(row);
    for (std::size_t r = 0; r + 1 < digits_.runs.size(); ++r) {
      const auto [first, shared] = digits_.runs[r];
      const int* entry = &digits_.entries[first * (leaf_ + 1)];
      for (Index p = shared; p < leaf_; ++p)
        for (int v = 0; v < kVectors; ++v) products_[p + 1][v] = products_[p][v] * powers_[entry[p]][v];
      visit(first, digits_.runs[r + 1].first, products_[leaf_]);
    }
  }

  const Strip& last_factor(Index k) const { return powers_[digits_.entries[k * (leaf_ + 1) + leaf_]]; }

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

  BlockReader reader_;
  const Digits& digits_;
  const Axes& axes_;
  Index leaf_;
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

void direct_evaluate(const Rows& rows, const Axes& axes, const Frequencies& frequencies, const Complex* coefficients,
                     Index series, double* out) {
  const double cycles = static_cast<double>(frequencies.rows() * (1 + series)) / 2;
  for_each_strip(rows, axes, frequencies, cycles, [&](Waves& waves, Index start, Index row, Index count) {
    std::vector<std::array<Lanes, kVectors>> sums(series);
    waves.for_each_run(row, [&](Index first, Index last, const Strip& common) {
      for (Index s = 0; s < series; ++s) {
        Strip run;
        run.fill(ComplexLanes::zero());
        for (Index k = first; k < last; ++k) {
          const ComplexLanes c = ComplexLanes::all(coefficients[k * series + s]);
          const Strip& factor = waves.last_factor(k);
          for (int v = 0; v < kVectors; ++v) run[v] = mul_add(c, factor[v], run[v]);
        }
        for (int v = 0; v < kVectors; ++v)
          sums[s][v] = sub_mul(run[v].im, common[v].im, mul_add(run[v].re, common[v].re, sums[s][v]));
      }
    });
    for (Index s = 0; s < series; ++s) {
      double values[kStrip];
      for (int v = 0; v < kVectors; ++v) sums[s][v].store(values + v * kWidth);
      for (Index i = 0; i < count; ++i) out[(start + row + i) * series + s] = values[i];
    }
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
    waves.for_each_run(row, [&](Index first, Index last, const Strip& common) {
      for (Index k = first; k < last; ++k) {
        const Strip& factor = waves.last_factor(k);
        Lanes re[kVectors], im[kVectors];
        for (int v = 0; v < kVectors; ++v) {
          const ComplexLanes value = ComplexLanes::all(symbol[k]) * (common[v] * factor[v]);
          re[v] = value.re;
          im[v] = value.im;
        }
        put(re, count, out + k * rows.count + start + row);
        if (k >= constants) put(im, count, out + (size + k - constants) * rows.count + start + row);
      }
    });
  });
}

}  // namespace physkern
