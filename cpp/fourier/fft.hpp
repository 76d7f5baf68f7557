#pragma once

#include <numbers>
#include <utility>
#include <vector>

#include "support/lanes.hpp"

namespace physkern {

// X_q = sum_c x_c exp(2 pi i q c / N) in every lane at once, for N a product of 2, 3 and 5 (Stockham's scheme).
class LaneTransform {
 public:
  explicit LaneTransform(Index length) : roots_(length, 1) {
    for (Index k = 1; 2 * k <= length; ++k) {
      roots_[k] = std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(k) / static_cast<double>(length));
      roots_[length - k] = std::conj(roots_[k]);
    }
  }

  Index length() const { return static_cast<Index>(roots_.size()); }

  // Overwrites both arrays, and returns the one that holds the result.
  ComplexLanes* operator()(ComplexLanes* data, ComplexLanes* scratch) const {
    for (Index left = length(), stride = 1; left > 1; std::swap(data, scratch)) {
      const int radix = left % 4 == 0 ? 4 : left % 2 == 0 ? 2 : left % 3 == 0 ? 3 : 5;
      left /= radix;
      if (radix == 2) stage<2>(left, stride, data, scratch);
      if (radix == 3) stage<3>(left, stride, data, scratch);
      if (radix == 4) stage<4>(left, stride, data, scratch);
      if (radix == 5) stage<5>(left, stride, data, scratch);
      stride *= radix;
    }
    return data;
  }

 private:
  static ComplexLanes plus_i_times(ComplexLanes a, ComplexLanes b) { return {a.re - b.im, a.im + b.re}; }
  static ComplexLanes minus_i_times(ComplexLanes a, ComplexLanes b) { return {a.re + b.im, a.im - b.re}; }

  template <int R>
  EIGEN_ALWAYS_INLINE static void butterfly(const ComplexLanes* x, const Complex* roots, ComplexLanes* y) {
    if constexpr (R == 2) {
      y[0] = x[0] + x[1];
      y[1] = x[0] - x[1];
    } else if constexpr (R == 4) {
      y[0] = (x[0] + x[2]) + (x[1] + x[3]);
      y[2] = (x[0] + x[2]) - (x[1] + x[3]);
      y[1] = plus_i_times(x[0] - x[2], x[1] - x[3]);
      y[3] = minus_i_times(x[0] - x[2], x[1] - x[3]);
    } else {
      y[0] = x[0];
      for (int u = 1; u <= R / 2; ++u) {
        ComplexLanes even = x[0], odd = ComplexLanes::zero();
        for (int t = 1; t <= R / 2; ++t) {
          even = mul_add(Lanes::all(roots[t * u % R].real()), x[t] + x[R - t], even);
          odd = mul_add(Lanes::all(roots[t * u % R].imag()), x[t] - x[R - t], odd);
        }
        y[0] = y[0] + (x[u] + x[R - u]);
        y[u] = plus_i_times(even, odd);
        y[R - u] = minus_i_times(even, odd);
      }
    }
  }

  template <int R>
  void stage(Index left, Index stride, const ComplexLanes* in, ComplexLanes* out) const {
    Complex roots[R];
    for (int t = 0; t < R; ++t) roots[t] = roots_[t * left * stride];
    for (Index p = 0; p < left; ++p)
      for (Index q = 0; q < stride; ++q) {
        ComplexLanes x[R], y[R];
        for (int t = 0; t < R; ++t) x[t] = in[q + stride * (p + t * left)];
        butterfly<R>(x, roots, y);
        for (int u = 0; u < R; ++u)
          out[q + stride * (R * p + u)] = u == 0 || p == 0 ? y[u] : y[u] * ComplexLanes::all(roots_[p * u * stride]);
      }
  }

  std::vector<Complex> roots_;
};

}  // namespace physkern
