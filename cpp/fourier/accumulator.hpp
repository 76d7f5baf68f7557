// The moments of one cell's rows, with vector lanes over the rows.
#pragma once

#include "fourier/sorter.hpp"
#include "fourier/terms.hpp"

namespace physkern {

// A moment is the dot product, over rows, of a prefix (a channel times the polynomials of all axes but the last) with
// a polynomial of the last axis. Prefixes are grouped by how many of those they meet, so that tiles waste little.
struct Layout {
  struct Prefix {
    Index channel;
    MultiIndex index;
    Index length, start;  // its moments, in lexicographic order
  };
  std::vector<Prefix> prefixes;
  std::vector<Index> slots;  // where the tiles keep each moment
  Index stride = 0;
  std::vector<Index> first_degrees;  // of each channel, on the first axis
  Index degrees = 0;                 // on any axis

  // The first terms are for the weights and the second for each target.
  Layout(Index d, const std::vector<Terms>& terms, Index targets);
};

// One thread's staging area for the rows of a cell. `moments` is that cell's, in the order of the layout's tiles.
class CellAccumulator {
 public:
  CellAccumulator(const Rows& rows, const Layout& layout);

  // Stages a slice's rows in a cell, and adds them to the moments whenever the stage is full.
  void add(const SortedSlice& slice, Index cell, double* moments);
  // Adds the rest.
  void flush(double* moments);

 private:
  const Layout& layout_;
  Index d_, degree_, staged_ = 0;
  bool weighted_;
  Buffer<double> storage_;  // starts with the staged fields
  double *first_, *middle_, *last_, *products_;
};

}  // namespace physkern
