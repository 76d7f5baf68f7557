#include "linalg/lanczos.hpp"

#include <Eigen/Eigenvalues>
#include <algorithm>
#include <random>
#include <string>

#include "linalg/product.hpp"

namespace physkern {
namespace {

using Eigen::MatrixXd;

constexpr Index kFirstBlock = 8;     // makes the products compute-bound, and exceeds a cube's multiplicities
constexpr double kResidual = 1e-9;   // relative to the eigenvalue
constexpr double kRounding = 1e-15;  // relative to the largest eigenvalue
constexpr double kCluster = 1e-6;    // relative gap under which eigenvalues count as repeated

// An orthonormal basis that grows a block at a time.
class KrylovBasis {
 public:
  explicit KrylovBasis(Index order) : vectors_(order, 0) {}

  Index size() const { return size_; }
  View columns(Index first, Index count) { return View::of(vectors_).middle_cols(first, count); }

  // Removes from `block` its part along the vectors from `first` on, and returns that part's coefficients.
  MatrixXd project_out(View block, Index first = 0) {
    MatrixXd coefficients = MatrixXd::Zero(size_ - first, block.cols);
    add_product(View::of(coefficients), 1, columns(first, size_ - first).transposed(), block);
    add_product(block, -1, columns(first, size_ - first), View::of(coefficients));
    return coefficients;
  }

  // Appends as many vectors as `block` has, which span it. `block` has been projected once. Directions that it lacks
  // are drawn at random, which carries the iteration past an invariant subspace.
  void append(MatrixXd block) {
    const Index first = size_, count = std::min(block.cols(), vectors_.rows() - size_);
    if (size_ + count > vectors_.cols())
      vectors_.conservativeResize(Eigen::NoChange, std::min(vectors_.rows(), 2 * (size_ + count)));
    const Eigen::VectorXd norms = block.colwise().norm();
    project_out(View::of(block));
    for (Index j = 0; j < count; ++j, ++size_) {
      const View column = View::of(block).middle_cols(j, 1);
      project_out(column, first);
      // A projection that shrinks a vector much leaves it less orthogonal, and is repeated.
      for (double before = norms[j], after; !((after = block.col(j).norm()) > before / 8); project_out(column)) {
        if (!(after > kRounding * before)) block.col(j) = random(1);
        before = block.col(j).norm();
      }
      vectors_.col(size_) = block.col(j).normalized();
    }
  }

  MatrixXd random(Index count) {
    return MatrixXd::NullaryExpr(vectors_.rows(), count,
                                 [&] { return static_cast<double>(bits_() >> 11) * 0x1p-52 - 1; });
  }

 private:
  MatrixXd vectors_;
  Index size_ = 0;
  std::mt19937_64 bits_{0};
};

Eigenpairs block_lanczos(const SymmetricOperator& apply, Index order, Index count, Index block, Index max_vectors) {
  KrylovBasis basis(order);
  basis.append(basis.random(block));
  MatrixXd projected(0, 0);  // V' A V, in its lower triangle
  for (Index done = 0, next_check = 2 * count + 4 * block;;) {
    const Index size = basis.size(), width = size - done;
    MatrixXd residual(order, width);
    apply(basis.columns(done, width), View::of(residual));
    if (!residual.allFinite()) throw NotConverged("the operator returned a value that is not finite");
    projected.conservativeResizeLike(MatrixXd::Zero(size, size));
    projected.bottomRows(width) = basis.project_out(View::of(residual)).transpose();
    done = size;

    if (size >= std::min({next_check, order, max_vectors})) {
      const Eigen::SelfAdjointEigenSolver<MatrixXd> ritz(projected);
      const Index found = std::min(count, size);
      Eigenpairs pairs{ritz.eigenvalues().tail(found).reverse(), MatrixXd::Zero(order, found)};
      MatrixXd weights = ritz.eigenvectors().rightCols(found).rowwise().reverse();
      // A V = V (V' A V) + residual E', where E picks the last block.
      const Eigen::ArrayXd errors = (residual * weights.bottomRows(width)).colwise().norm();
      const Index converged = (errors <= kResidual * pairs.values.array().abs() + kRounding * pairs.values[0]).count();
      if (ritz.info() == Eigen::Success && (converged == count || size == order)) {
        add_product(View::of(pairs.vectors), 1, basis.columns(0, size), View::of(weights));
        return pairs;
      }
      if (size >= std::min(order, max_vectors))
        throw NotConverged("Lanczos found " + std::to_string(converged) + " of " + std::to_string(count) +
                           " eigenvalues with " + std::to_string(size) + " vectors");
      // Eigenvalues converge at a steady pace, and a check costs size^3: look again when the rest should be done.
      next_check =
          size + std::clamp<Index>(size * (count - converged) / std::max<Index>(converged, 1), size / 8, size / 2);
    }
    basis.append(std::move(residual));
  }
}

// The most eigenvalues in one cluster. The last cluster may be cut short anyway, and zeros need not be told apart.
Index largest_multiplicity(const Eigen::VectorXd& values) {
  Index largest = 0;
  for (Index first = 0, i = 1; i < values.size() && values[first] > 100 * kRounding * values[0]; ++i) {
    if (values[i] >= values[first] * (1 - kCluster)) continue;
    largest = std::max(largest, i - first);
    first = i;
  }
  return largest;
}

}  // namespace

Eigenpairs largest_eigenpairs(const SymmetricOperator& apply, Index size, Index count, Index max_vectors) {
  // A block of b vectors finds up to b copies of an eigenvalue, so finding b means that there may be more.
  for (Index block = kFirstBlock;; block *= 2) {
    Eigenpairs pairs = block_lanczos(apply, size, count, std::min(block, size), max_vectors);
    if (largest_multiplicity(pairs.values) < block) return pairs;
  }
}

}  // namespace physkern
