#include "fourier/separable.hpp"

#include <algorithm>

#include "fourier/direct.hpp"
#include "linalg/product.hpp"
#include "support/buffer.hpp"
#include "support/parallel.hpp"

namespace physkern {
namespace {

constexpr Index kPrivateValues = 6 << 20;  // over all threads; beyond it they share one product

// The box of frequencies on the axes [first, last), as the cosines and sines of its upper half.
class Side {
 public:
  Side(const Axes& axes, const std::vector<Index>& modes, Index first, Index last)
      : first_(first), d_(last - first), axes_(axes.begin() + first, axes.begin() + last) {
    for (Index j = first; j < last; ++j) size *= 2 * modes[j] + 1;
    half = size / 2;
    frequencies_.resize((half + 1) * d_);
    for (Index f = 1; f <= half; ++f) {
      Index* k = std::copy_n(&frequencies_[(f - 1) * d_], d_, &frequencies_[f * d_]) - d_;
      for (Index j = d_ - 1; ++k[j] > modes[first + j]; --j) k[j] = -modes[first + j];
    }
    ones_.assign(half + 1, 1);
  }

  // Column f is the cosine of frequency f <= half, and column half + f the sine of f > 0.
  void write_features(const Rows& rows, double* out) const {
    if (d_ == 0) return std::fill(out, out + rows.count, 1.0);
    const Rows own{rows.count, {rows.x.begin() + first_, rows.x.begin() + first_ + d_}, rows.weight, {}, {}};
    features(own, axes_, Frequencies(frequencies_.data(), half + 1, d_), ones_.data(), out);
  }

  Index size = 1, half;

 private:
  Index first_, d_;
  Axes axes_;
  std::vector<Index> frequencies_;
  std::vector<Complex> ones_;
};

// How many axes lead: the number for which the fewest features are written.
Index leading_axes(const std::vector<Index>& modes, Index channels) {
  Index leading = 1, trailing = channels, count = 0;
  for (const Index m : modes) trailing *= 2 * m + 1;
  for (const Index m : modes) {
    if (count > 0 && leading * (2 * m + 1) >= trailing) break;
    leading *= 2 * m + 1, trailing /= 2 * m + 1, ++count;
  }
  return count;
}

// products += (leading features)' (each channel times the trailing features)
Totals add_rows(const Rows& rows, const Axes& axes, const Side& leading, const Side& trailing, View products) {
  const Index channels = products.cols / trailing.size, height = std::min(kBlock, rows.count);
  const Buffer<double> left(height * leading.size), right(height * products.cols), values(channels * kBlock);
  BlockReader reader(rows, axes);
  Totals totals(rows.targets());
  for (Index start = 0; start < rows.count; start += kBlock) {
    const Index count = std::min(kBlock, rows.count - start), size = count * trailing.size;
    reader.seek(start, count);
    reader.weighted_values(values.data(), totals);
    leading.write_features(rows.slice(start, count), left.data());
    trailing.write_features(rows.slice(start, count), right.data());
    for (Index c = channels - 1; c >= 0; --c)
      Eigen::ArrayXXd::Map(&right[c * size], count, trailing.size) =
          Eigen::ArrayXXd::Map(right.data(), count, trailing.size).colwise() *
          Eigen::ArrayXd::Map(rows.targets() ? &values[c * kBlock] : reader.weights(), count);
    add_product(products, 1, View{left.data(), leading.size, count, count, 1},
                View{right.data(), count, products.cols, 1, count});
  }
  return totals;
}

}  // namespace

Totals separable_sums(const Rows& rows, const Axes& axes, const std::vector<Index>& modes, Complex* out) {
  const Index channels = std::max<Index>(1, rows.targets()), split = leading_axes(modes, channels);
  const Side leading(axes, modes, 0, split), trailing(axes, modes, split, rows.dimension());
  const Index width = channels * trailing.size, size = leading.size * width;
  const int threads = threads_for(static_cast<double>(rows.count * (size / 8 + leading.size + width)));
  const Index step = round_up(ceil_div(rows.count, threads * size <= kPrivateValues ? threads : 1), kBlock);
  const Index parts = ceil_div(rows.count, step);
  std::vector<Eigen::MatrixXd> products(parts);
  std::vector<Totals> totals(parts, Totals(rows.targets()));
  parallel_for(parts, threads, [&](Index part, int) {
    products[part].setZero(leading.size, width);
    const Rows own = rows.slice(part * step, std::min(step, rows.count - part * step));
    totals[part] = add_rows(own, axes, leading, trailing, View::of(products[part]));
  });
  for (Index part = 1; part < parts; ++part) totals[0].add(totals[part]);

  // (cos a + i sin a)(cos b +- i sin b), and their conjugates at the opposite frequencies.
  const Index box = leading.size * trailing.size;
  parallel_for(
      channels * (trailing.half + 1), threads_for(static_cast<double>(size * (parts + 4))), [&](Index task, int) {
        const Index c = task / (trailing.half + 1), b = task % (trailing.half + 1);
        const auto column = [&](Index j) {
          auto sum = products[0].col(c * trailing.size + j);
          for (Index part = 1; part < parts; ++part) sum += products[part].col(c * trailing.size + j);
          return [sum, half = leading.half](Index a) { return Complex(sum[a], a ? sum[half + a] : 0); };
        };
        const auto with_cosine = column(b), with_sine = b ? column(trailing.half + b) : with_cosine;
        Complex* const centre = out + c * box + box / 2;
        for (Index a = 0; a <= leading.half; ++a)
          for (const Index sign : {-1, 1}) {
            const Complex sum = with_cosine(a) + times(Complex(0, b ? static_cast<double>(sign) : 0), with_sine(a));
            centre[-(a * trailing.size + sign * b)] = std::conj(sum);
            centre[a * trailing.size + sign * b] = sum;
          }
      });
  return totals[0];
}

}  // namespace physkern
