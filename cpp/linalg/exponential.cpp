#include "linalg/exponential.hpp"

#include "support/parallel.hpp"

namespace physkern {

void exponential_gram(const double* x, const double* y, double rate, double scale, View out) {
  constexpr Index kHeight = 2048, kColumns = 16;
  const Index strips = ceil_div(out.rows, kHeight);
  const int threads = threads_for(5 * static_cast<double>(out.rows * out.cols));
  parallel_for(strips * ceil_div(out.cols, kColumns), threads, [&](Index task, int) {
    const Index i = task % strips * kHeight, height = std::min(kHeight, out.rows - i), first = task / strips * kColumns;
    for (Index j = first; j < std::min(out.cols, first + kColumns); ++j)
      Eigen::ArrayXd::Map(&out(i, j), height) =
          scale * (-rate * (Eigen::ArrayXd::Map(x + i, height) - y[j]).abs()).exp();
  });
}

}  // namespace physkern
