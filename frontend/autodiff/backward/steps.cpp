// The steps of a backward launch that are not derived: matmuls, and sums of partial gradients.
#include <tilewright/kernels/matmul.h>

#include <bit>

#include "frontend/autodiff/backward/plan.h"

namespace tw::autodiff {
namespace {

template <class Visit>
void with_float_type(DType dtype, Visit visit) {
  if (dtype == DType::f16) return visit(f16());
  if (dtype == DType::bf16) return visit(bf16());
  if (dtype == DType::f32) return visit(0.0F);
  visit(0.0);
}

template <class T>
T* data_of(const Operand& operand) {
  return std::bit_cast<T*>(operand.value.bits);
}

template <class T>
TensorRef<T, 3> view_of(const Matrices& matrices, std::span<const Operand> operands) {
  const Operand& array = operands[matrices.array];
  const auto [batch, rows, cols] = matrices.dims;
  const int64_t between = matrices.sizes[0] > 1 ? array.strides()[batch] : 0;
  return {data_of<T>(array), matrices.sizes, {between, array.strides()[rows], array.strides()[cols]}};
}

/// The extents that a program takes at once.
struct SumTile {
  int slots, rows, cols;
};

/// `partials` is [slots, matrices, rows, columns], where the matrices are the first three dimensions of `out`.
template <class T>
void sum_kernel(View<T, 5> out, View<const AccumulatorType<T>, 4> partials, SumTile tile) {
  release_next_grid();
  auto across = ceil_div(out.size(4), tile.cols), down = ceil_div(out.size(3), tile.rows);
  auto left = program_id(0) % across * tile.cols, top = program_id(0) / across % down * tile.rows;
  auto matrix = program_id(0) / across / down, pair = matrix / out.size(2);
  auto total = zeros<AccumulatorType<T>>({tile.slots, tile.rows, tile.cols});
  for (auto first : range(0, partials.size(0), tile.slots))
    total += partials.select(1, matrix).load({first, top, left}, total.shape());
  out.store({pair / out.size(1), pair % out.size(1), matrix % out.size(2), top, left}, cast<T>(sum(total, axis(0))));
}

int extent_for(int64_t size, int most) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(size, 1, most))));
}

}  // namespace

void run_step(const Stream& stream, const MatmulStep& step, std::span<const Operand> operands) {
  with_float_type(operands[step.a.array].dtype(), [&]<class T>(T) {
    const auto a = view_of<const T>(step.a, operands), b = view_of<const T>(step.b, operands);
    const Precision precision = step.is_tf32 ? tf32 : Precision::exact;
    if (operands[step.c.array].dtype() != dtype_of<T>)
      return kernels::matmul(stream, view_of<AccumulatorType<T>>(step.c, operands), a, b, precision);
    const auto c = view_of<T>(step.c, operands);
    if constexpr (sizeof(T) == 2)
      if (c.size(0) == 1) return kernels::matmul(stream, c[0], a[0], b[0]);
    kernels::matmul(stream, c, a, b, precision);
  });
}

void run_step(const Stream& stream, const SumStep& step, std::span<const Operand> operands) {
  const Operand& gradient = operands[step.gradient];
  std::array<int64_t, 5> sizes{1, 1, 1, 1, 1}, strides{}, partial_strides{};
  std::ranges::copy_backward(gradient.sizes(), sizes.end());
  std::ranges::copy_backward(gradient.strides(), strides.end());
  if (step.count > 0) std::ranges::copy_backward(operands[step.partials].strides(), partial_strides.end());

  // Many slots need many narrow tiles, to fill the GPU.
  constexpr int kElements = 8192;
  const int slots = step.count <= 1 ? 1 : step.count <= 16 ? 4 : step.count <= 128 ? 64 : 512;
  const int cols = extent_for(sizes[4], kElements / slots);
  const SumTile tile{slots, extent_for(sizes[3], kElements / slots / cols), cols};
  const int64_t matrices = sizes[0] * sizes[1] * sizes[2];
  with_float_type(gradient.dtype(), [&]<class T>(T) {
    using Sum = const AccumulatorType<T>;
    static const Kernel kernel("sum_gradients", unchanging(sum_kernel<T>), {.dependent_launch = true});
    const TensorRef<Sum, 4> partials(step.count > 0 ? data_of<Sum>(operands[step.partials]) : nullptr,
                                     {step.count, matrices, sizes[3], sizes[4]},
                                     {step.pitch, partial_strides[2], partial_strides[3], 1});
    kernel.launch(stream, matrices * ceil_div(sizes[3], tile.rows) * ceil_div(sizes[4], tile.cols),
                  {.warps = std::max(tile.slots * tile.rows * tile.cols / 512, 1)},
                  TensorRef<T, 5>(data_of<T>(gradient), sizes, strides), partials, tile);
  });
}

}  // namespace tw::autodiff
