#pragma once

#include <Eigen/Core>
#include <complex>

namespace physkern {

using Index = Eigen::Index;
using Complex = std::complex<double>;

// Integer frequencies, one per row. Lexicographic order is the fastest.
using Frequencies = Eigen::Map<const Eigen::Matrix<Index, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

}  // namespace physkern
