#pragma once

#include "support/types.hpp"

namespace physkern {

// A matrix in someone else's memory. One of its strides is 1.
struct View {
  double* data;
  Index rows, cols, row_stride, col_stride;

  static View of(Eigen::MatrixXd& matrix) { return {matrix.data(), matrix.rows(), matrix.cols(), 1, matrix.rows()}; }

  double& operator()(Index i, Index j) const { return data[i * row_stride + j * col_stride]; }
  bool column_major() const { return row_stride == 1; }
  View transposed() const { return {data, cols, rows, col_stride, row_stride}; }
  View block(Index i, Index j, Index height, Index width) const {
    return {data + i * row_stride + j * col_stride, height, width, row_stride, col_stride};
  }
  View middle_rows(Index first, Index count) const { return block(first, 0, count, cols); }
  View middle_cols(Index first, Index count) const { return block(0, first, rows, count); }

  // For column-major views.
  Eigen::Map<Eigen::MatrixXd, 0, Eigen::OuterStride<>> matrix() const {
    return {data, rows, cols, Eigen::OuterStride<>(col_stride)};
  }
};

}  // namespace physkern
