// The products T_a(u_1) T_b(u_2) ... that stand in for a wave on a cell.
#pragma once

#include <array>
#include <vector>

#include "support/types.hpp"

namespace physkern {

constexpr Index kMaxCellDimension = 3;

using MultiIndex = std::array<int, kMaxCellDimension>;

// A set of multi-indices that holds, with each, all the smaller ones. They are stored in lexicographic order.
class Terms {
 public:
  // The indices that agree with `prefix` before some axis, go from 0 to length - 1 on it, and are zero after it.
  struct Run {
    MultiIndex prefix;
    Index length;
  };

  // About the fewest that keep exp(i a . u) within the tolerance for all |a_j| <= phases[j].
  Terms(const std::vector<double>& phases, double tolerance);
  // The degrees below `count` on a line.
  explicit Terms(Index count);

  // About the size of the first, at a small part of the cost of finding it.
  static double estimate_size(const std::vector<double>& phases, double tolerance);

  const std::vector<MultiIndex>& indices() const { return indices_; }
  Index size() const { return static_cast<Index>(indices_.size()); }
  // How many degrees occur on an axis, or on any.
  Index degrees(Index axis) const;
  Index degrees() const;
  std::vector<Run> runs(Index axis) const;

 private:
  std::vector<MultiIndex> indices_;
};

}  // namespace physkern
