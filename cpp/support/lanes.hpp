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

// Transposes the kWidth x kWidth matrix held in square[0..kWidth).
EIGEN_ALWAYS_INLINE void transpose(Lanes* square) {
  Eigen::internal::PacketBlock<Lanes::Packet, kWidth> block;
  for (int i = 0; i < kWidth; ++i) block.packet[i] = square[i].packet;
  Eigen::internal::ptranspose(block);
  for (int i = 0; i < kWidth; ++i) square[i].packet = block.packet[i];
}

// Lane i of the result is vectors[i].sum(). Overwrites the vectors.
EIGEN_ALWAYS_INLINE Lanes sum_each(Lanes* vectors) {
  transpose(vectors);
  for (int half = kWidth / 2; half > 0; half /= 2)
    for (int i = 0; i < half; ++i) vectors[i] = vectors[i] + vectors[i + half];
  return vectors[0];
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
