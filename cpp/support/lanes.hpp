// The widest vector of doubles in the instruction set being compiled. Every kernel is written once against it.
#pragma once

#include <array>
#include <utility>

#include "support/types.hpp"

namespace physkern {

struct Lanes {
  using Packet = Eigen::internal::packet_traits<double>::type;
  static constexpr int width = Eigen::internal::packet_traits<double>::size;
  Packet packet;

  static Lanes all(double x) { return {Eigen::internal::pset1<Packet>(x)}; }
  static Lanes zero() { return all(0); }
  static Lanes load(const double* from) { return {Eigen::internal::ploadu<Packet>(from)}; }
  void store(double* to) const { Eigen::internal::pstoreu(to, packet); }
  void add_to(double* to) const { (load(to) + *this).store(to); }

  double sum() const { return Eigen::internal::predux(packet); }
  double smallest() const { return Eigen::internal::predux_min(packet); }
  double largest() const { return Eigen::internal::predux_max(packet); }

  friend Lanes operator+(Lanes a, Lanes b) { return {Eigen::internal::padd(a.packet, b.packet)}; }
  friend Lanes operator-(Lanes a, Lanes b) { return {Eigen::internal::psub(a.packet, b.packet)}; }
  friend Lanes operator*(Lanes a, Lanes b) { return {Eigen::internal::pmul(a.packet, b.packet)}; }
  // a b + c, a b - c and c - a b
  friend Lanes mul_add(Lanes a, Lanes b, Lanes c) { return {Eigen::internal::pmadd(a.packet, b.packet, c.packet)}; }
  friend Lanes mul_sub(Lanes a, Lanes b, Lanes c) { return {Eigen::internal::pmsub(a.packet, b.packet, c.packet)}; }
  friend Lanes sub_mul(Lanes a, Lanes b, Lanes c) { return {Eigen::internal::pnmadd(a.packet, b.packet, c.packet)}; }
  friend Lanes min(Lanes a, Lanes b) { return {Eigen::internal::pmin(a.packet, b.packet)}; }
  friend Lanes max(Lanes a, Lanes b) { return {Eigen::internal::pmax(a.packet, b.packet)}; }
  friend Lanes floor(Lanes a) { return {Eigen::internal::pfloor(a.packet)}; }
};

constexpr int kWidth = Lanes::width;

// Cuts both vectors into blocks of S lanes, and swaps a's odd blocks with b's even ones.
template <int S, int... I>
EIGEN_ALWAYS_INLINE void exchange_blocks(Lanes& a, Lanes& b, std::integer_sequence<int, I...>) {
#if EIGEN_HAS_BUILTIN(__builtin_shufflevector)
  const Lanes even{__builtin_shufflevector(a.packet, b.packet, (I & S ? kWidth + I - S : I)...)};
  b = {__builtin_shufflevector(a.packet, b.packet, (I & S ? kWidth + I : I + S)...)};
  a = even;
#else
  double first[kWidth], second[kWidth];
  a.store(first);
  b.store(second);
  ((I & S ? std::swap(first[I], second[I ^ S]) : void()), ...);
  a = Lanes::load(first);
  b = Lanes::load(second);
#endif
}

// Transposes the kWidth x kWidth matrix held in square[0..kWidth).
template <int S = 1>
EIGEN_ALWAYS_INLINE void transpose(Lanes* square) {
  if constexpr (S < kWidth) {
    for (int i = 0; i < kWidth; ++i)
      if (!(i & S)) exchange_blocks<S>(square[i], square[i + S], std::make_integer_sequence<int, kWidth>{});
    transpose<2 * S>(square);
  }
}

// Lane i of the result is vectors[i].sum(). On the way, the lanes i, i + N, ... add up to that.
template <int N = kWidth>
EIGEN_ALWAYS_INLINE Lanes sum_each(const Lanes* vectors) {
  if constexpr (N == 1) {
    return vectors[0];
  } else {
    Lanes a = sum_each<N / 2>(vectors), b = sum_each<N / 2>(vectors + N / 2);
    exchange_blocks<N / 2>(a, b, std::make_integer_sequence<int, kWidth>{});
    return a + b;
  }
}

struct ComplexLanes {
  Lanes re, im;

  static ComplexLanes zero() { return {Lanes::zero(), Lanes::zero()}; }
  static ComplexLanes all(Complex z) { return {Lanes::all(z.real()), Lanes::all(z.imag())}; }
  Complex sum() const { return {re.sum(), im.sum()}; }

  friend ComplexLanes operator+(ComplexLanes a, ComplexLanes b) { return {a.re + b.re, a.im + b.im}; }
  friend ComplexLanes operator-(ComplexLanes a, ComplexLanes b) { return {a.re - b.re, a.im - b.im}; }
  friend ComplexLanes operator*(ComplexLanes a, ComplexLanes b) {
    return {mul_sub(a.re, b.re, a.im * b.im), mul_add(a.re, b.im, a.im * b.re)};
  }
  friend ComplexLanes mul_add(ComplexLanes a, ComplexLanes b, ComplexLanes c) {
    return {sub_mul(a.im, b.im, mul_add(a.re, b.re, c.re)), mul_add(a.im, b.re, mul_add(a.re, b.im, c.im))};
  }
  friend ComplexLanes mul_add(Lanes a, ComplexLanes b, ComplexLanes c) {
    return {mul_add(a, b.re, c.re), mul_add(a, b.im, c.im)};
  }
};

// a b, without the recovery of infinities that makes std::complex's product slow.
inline Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

inline void prefetch(const void* address) { Eigen::internal::prefetch(static_cast<const double*>(address)); }

}  // namespace physkern
