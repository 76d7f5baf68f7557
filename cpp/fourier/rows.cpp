#include "fourier/rows.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "support/parallel.hpp"

namespace physkern {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kExactIntegers = 0x1p53;  // doubles hold every integer below this

template <class T, class Stride>
void convert_strided(const char* from, Stride stride, Index count, T base, double* to) {
  for (Index i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, from + i * stride, sizeof(T));  // the caller's array may be unaligned
    if constexpr (std::is_same_v<T, std::int64_t>)      // unsigned, since a row of no weight may overflow
      value = static_cast<T>(static_cast<std::uint64_t>(value) - static_cast<std::uint64_t>(base));
    to[i] = static_cast<double>(value);
  }
}

// A stride known to the compiler lets it vectorise the common layouts.
template <class T>
void convert(const char* from, Index stride, Index count, double* to, T base = 0) {
  constexpr Index size = sizeof(T);
  if (stride == size) return convert_strided(from, std::integral_constant<Index, size>{}, count, base, to);
  if (stride == 2 * size) return convert_strided(from, std::integral_constant<Index, 2 * size>{}, count, base, to);
  if (stride == 3 * size) return convert_strided(from, std::integral_constant<Index, 3 * size>{}, count, base, to);
  convert_strided(from, stride, count, base, to);
}

// The range of the values seen, or NaN if one is not finite. Seeing two vectors at once hides the latency.
class Range {
 public:
  void see(Lanes a, Lanes b) {
    least_ = min(least_, min(a, b));
    greatest_ = max(greatest_, max(a, b));
    poison_ = poison_ + mul_add(a, Lanes::zero(), b * Lanes::zero());
  }
  double least() const { return least_.smallest() + poison_.sum(); }
  double greatest() const { return greatest_.largest() + poison_.sum(); }

 private:
  Lanes least_ = Lanes::all(kInfinity), greatest_ = Lanes::all(-kInfinity), poison_ = Lanes::zero();
};

Range range_of(const double* block) {
  Range range;
  for (Index i = 0; i < kBlock; i += 2 * kWidth) range.see(Lanes::load(block + i), Lanes::load(block + i + kWidth));
  return range;
}

// Gives rows of zero weight a harmless value, so that they may hold anything.
const double* park_weightless(const double* x, const double* weights, double place, double* out) {
  for (Index i = 0; i < kBlock; ++i) out[i] = weights[i] == 0 ? place : x[i];
  return out;
}

}  // namespace

double Column::base_near(double value) const {
  return type == Type::int64 && std::abs(value) >= kExactIntegers && std::abs(value) < 0x1p63 ? value : 0;
}

const double* Column::read(Index start, Index count, double* scratch, double base) const {
  const char* from = data + start * stride;
  const bool aligned = reinterpret_cast<std::uintptr_t>(from) % alignof(double) == 0;
  if (type == Type::float64 && stride == sizeof(double) && count == kBlock && aligned)
    return reinterpret_cast<const double*>(from);
  if (type == Type::float64) convert<double>(from, stride, count, scratch);
  if (type == Type::float32) convert<float>(from, stride, count, scratch);
  if (type == Type::int64) convert(from, stride, count, scratch, static_cast<std::int64_t>(base));
  if (type == Type::int32) convert<std::int32_t>(from, stride, count, scratch);
  std::fill(scratch + count, scratch + kBlock, scratch[count - 1]);
  return scratch;
}

Rows Rows::slice(Index start, Index size) const {
  Rows part = *this;
  part.count = size;
  for (Column& column : part.x) column.data += start * column.stride;
  for (Column& column : part.y) column.data += start * column.stride;
  if (weight) part.weight->data += start * weight->stride;
  return part;
}

void Totals::add(const Totals& other) {
  rows += other.rows;
  weight += other.weight;
  for (std::size_t t = 0; t < squares.size(); ++t) squares[t] += other.squares[t];
}

BlockReader::BlockReader(const Rows& rows, const Axes& axes) : rows_(rows), axes_(axes) {
  std::fill_n(ones_, kBlock, 1.0);
}

void BlockReader::seek(Index start, Index count) {
  start_ = start;
  count_ = count;
  weights_ = ones_;
  if (rows_.weight) {
    weights_ = rows_.weight->read(start, count, weight_scratch_);
    const double least = range_of(weights_).least();
    if (!(least >= 0)) throw BadRow();
    some_weightless_ = least == 0;
  }
  if (count < kBlock) {
    if (!rows_.weight) std::fill_n(weight_scratch_, count, 1.0);
    std::fill(weight_scratch_ + count, weight_scratch_ + kBlock, 0.0);
    weights_ = weight_scratch_;
  }
}

Lookahead BlockReader::lookahead(const Column& first, const Column& second) const {
  const Index start = std::min(start_ + 2 * kBlock, rows_.count - count_);
  return {first.data + start * first.stride, second.data + start * second.stride, first.stride, second.stride};
}

void BlockReader::positions(Index j, double steps, double* out) {
  const Axis& axis = axes_[j];
  const double base = rows_.x[j].base_near(axis.origin());
  const double zero = axis.origin() - base;
  const double* x = rows_.x[j].read(start_, count_, scratch_, base);
  if (some_weightless_) x = park_weightless(x, weights_, zero, scratch_);
  const Lanes origin = Lanes::all(zero);
  const Lanes scale = Lanes::all(axis.wraps ? 1 / axis.period : steps / axis.period);
  Range range;
  for (Index i = 0; i < kBlock; i += 2 * kWidth) {
    const Lanes a = Lanes::load(x + i), b = Lanes::load(x + i + kWidth);
    range.see(a, b);
    ((a - origin) * scale).store(out + i);
    ((b - origin) * scale).store(out + i + kWidth);
  }
  if (!axis.wraps) {
    if (!(range.least() >= axis.lower - base && range.greatest() <= axis.upper - base)) throw BadRow();
    return;
  }
  // Past 2^52 turns a double holds no phase.
  const double turns = std::max(zero - range.least(), range.greatest() - zero) / axis.period;
  if (!(turns < 0x1p52)) throw BadRow();
  for (Index i = 0; i < kBlock; i += kWidth) {
    const Lanes turn = Lanes::load(out + i);
    ((turn - floor(turn)) * Lanes::all(steps)).store(out + i);
  }
}

void BlockReader::weighted_values(double* out, Totals& totals) {
  const double* weights = weights_;
  totals.rows += static_cast<double>(some_weightless_ ? kBlock - std::count(weights, weights + kBlock, 0.0) : count_);
  totals.weight += rows_.weight ? Eigen::Map<const Eigen::ArrayXd>(weights, kBlock).sum() : static_cast<double>(count_);
  for (Index t = 0; t < rows_.targets(); ++t, out += kBlock) {
    const double* y = rows_.y[t].read(start_, count_, scratch_);
    if (some_weightless_) y = park_weightless(y, weights, rows_.shift[t], scratch_);
    const Lanes shift = Lanes::all(rows_.shift[t]);
    Lanes squares[4] = {Lanes::zero(), Lanes::zero(), Lanes::zero(), Lanes::zero()};
    for (Index i = 0; i < kBlock; i += 4 * kWidth)
      for (int v = 0; v < 4; ++v) {
        const Index at = i + v * kWidth;
        const Lanes value = Lanes::load(y + at) - shift, weighted = value * Lanes::load(weights + at);
        weighted.store(out + at);
        squares[v] = mul_add(weighted, value, squares[v]);
      }
    totals.squares[t] += (squares[0] + squares[1] + squares[2] + squares[3]).sum();
    if (!std::isfinite(totals.squares[t])) throw BadRow();
  }
}

void bounds(const Rows& rows, double* lower, double* upper) {
  constexpr Index kTask = 256 * kBlock;
  const Index d = rows.dimension();
  const int threads = threads_for(static_cast<double>(rows.count * d));
  // Row 2j is the least and row 2j + 1 the negated greatest, so that one minimum serves both.
  Eigen::ArrayXXd found = Eigen::ArrayXXd::Constant(2 * d + 8, threads, kInfinity);  // padded to a cache line
  parallel_for(ceil_div(rows.count, kTask), threads, [&](Index task, int thread) {
    alignas(64) double scratch[kBlock], weight_scratch[kBlock];
    for (Index start = task * kTask; start < std::min(rows.count, (task + 1) * kTask); start += kBlock) {
      const Index count = std::min(kBlock, rows.count - start);
      const double* weights = rows.weight ? rows.weight->read(start, count, weight_scratch) : nullptr;
      const Index counted =
          weights ? std::find_if(weights, weights + count, [](double w) { return w != 0; }) - weights : 0;
      if (counted == count) continue;
      for (Index j = 0; j < d; ++j) {
        const double* x = rows.x[j].read(start, count, scratch);
        const Range range = range_of(weights ? park_weightless(x, weights, x[counted], scratch) : x);
        const Eigen::Array2d ends(range.least(), -range.greatest());
        found.block<2, 1>(2 * j, thread) = ends.min<Eigen::PropagateNaN>(found.block<2, 1>(2 * j, thread));
      }
    }
  });
  for (Index j = 0; j < d; ++j) {
    lower[j] = found.row(2 * j).minCoeff<Eigen::PropagateNaN>();
    upper[j] = -found.row(2 * j + 1).minCoeff<Eigen::PropagateNaN>();
    // A large integer may have been rounded inwards.
    if (rows.x[j].base_near(lower[j]) != 0) lower[j] = std::nextafter(lower[j], -kInfinity);
    if (rows.x[j].base_near(upper[j]) != 0) upper[j] = std::nextafter(upper[j], kInfinity);
  }
}

}  // namespace physkern
