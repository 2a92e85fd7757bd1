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

template <class T>
using Gradient = View<T, 5>;
/// [slots, matrices, rows, columns], where the matrices are the first three dimensions of the gradient.
template <class T>
using Partials = View<const AccumulatorType<T>, 4>;

template <class T>
void sum_tile(const Gradient<T>& out, const Partials<T>& partials, const SumTile& tile) {
  auto across = ceil_div(out.size(4), tile.cols), down = ceil_div(out.size(3), tile.rows);
  auto left = program_id(0) % across * tile.cols, top = program_id(0) / across % down * tile.rows;
  auto matrix = program_id(0) / across / down, pair = matrix / out.size(2);
  auto total = zeros<AccumulatorType<T>>({tile.slots, tile.rows, tile.cols});
  for (auto first : range(0, partials.size(0), tile.slots))
    total += partials.select(1, matrix).load({first, top, left}, total.shape());
  out.store({pair / out.size(1), pair % out.size(1), matrix % out.size(2), top, left}, cast<T>(sum(total, axis(0))));
}

/// The grid's second axis picks among the first `count` gradients.
template <class T>
void sum_kernel(Gradient<T> a, Gradient<T> b, Gradient<T> c, Partials<T> of_a, Partials<T> of_b, Partials<T> of_c,
                int count, SumTile tile) {
  release_next_grid();
  const std::array<Gradient<T>, SumStep::kMostSums> gradients{a, b, c};
  const std::array partials{of_a, of_b, of_c};
  for (int which = 0; which < count; ++which)
    when(program_id(1) == which, [&] { sum_tile(gradients[which], partials[which], tile); });
}

/// With leading dimensions that make them five.
std::array<int64_t, 5> padded(std::span<const int64_t> extents, int64_t fill) {
  std::array<int64_t, 5> all{fill, fill, fill, fill, fill};
  std::ranges::copy_backward(extents, all.end());
  return all;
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
  const Operand& first = operands[step.sums[0].gradient];
  const auto sizes = padded(first.sizes(), 1);
  const int64_t count = step.sums[0].count, matrices = sizes[0] * sizes[1] * sizes[2];

  // Many slots need many narrow tiles, to fill the GPU, and few warps, since each repeats the end of the reduction.
  constexpr int kElements = 8192;
  const int slots = count <= 1 ? 1 : count <= 16 ? 4 : count <= 128 ? 64 : count <= 256 ? 256 : 512;
  const int cols = extent_for(sizes[4], kElements / slots);
  const SumTile tile{slots, extent_for(sizes[3], kElements / slots / cols), cols};
  const Options options{.warps = std::max(slots * tile.rows * cols / (slots > 4 ? 2048 : 512), 1)};
  const Grid grid(matrices * ceil_div(sizes[3], tile.rows) * ceil_div(sizes[4], cols), std::ssize(step.sums));

  with_float_type(first.dtype(), [&]<class T>(T) {
    using Partial = const AccumulatorType<T>;
    static const Kernel kernel("sum_gradients", unchanging(sum_kernel<T>), {.dependent_launch = true});
    const auto gradient = [&](size_t which) -> TensorRef<T, 5> {
      if (which >= step.sums.size()) return {nullptr, {}};
      const Operand& array = operands[step.sums[which].gradient];
      return {data_of<T>(array), sizes, padded(array.strides(), 0)};
    };
    const auto partials = [&](size_t which) -> TensorRef<Partial, 4> {
      if (which >= step.sums.size() || count == 0) return {nullptr, {0, matrices, sizes[3], sizes[4]}};
      const Operand& array = operands[step.sums[which].partials];
      const auto strides = padded(array.strides(), 0);
      return {data_of<Partial>(array),
              {count, matrices, sizes[3], sizes[4]},
              {step.sums[which].pitch, strides[2], strides[3], 1}};
    };
    kernel.launch(stream, grid, options, gradient(0), gradient(1), gradient(2), partials(0), partials(1), partials(2),
                  static_cast<int>(step.sums.size()), tile);
  });
}

}  // namespace tw::autodiff
