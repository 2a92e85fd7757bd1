// A copy between any two layouts and element types.
#include <tilewright/kernels/elementwise.h>

#include "kernels/elementwise/elementwise.h"

namespace tw::kernels {
namespace {

void copy_kernel(View<void, 4> all_out, View<const void, 4> all_in, TileShape tile, bool is_batched) {
  auto top = program_id(1) * tile.rows, left = program_id(0) * tile.cols;
  auto outer = is_batched ? program_id(2) / all_out.size(1) : Index(0);
  auto inner = is_batched ? program_id(2) % all_out.size(1) : Index(0);
  all_out[outer][inner]
      .visit<float, bf16, f16, f8e4m3, f8e5m2, double, bool, int8_t, uint8_t, int16_t, uint16_t, int32_t, uint32_t,
             int64_t, uint64_t>([&]<class T>(const View<T, 2>& out) {
        out.store({top, left}, all_in[outer][inner].load<T>({top, left}, {tile.rows, tile.cols}));
      });
}

struct CopyAxis {
  int64_t size, out_stride, in_stride;
};

/// The same copy with its dimensions merged where both arrays allow, and ordered for a kernel that tiles the last two:
/// the last is the one along which `out` is densest, and the one before it that of `in`, if that is another.
template <int N>
std::array<CopyAxis, 4> axes_of(const TensorRef<void, N>& out, const TensorRef<const void, N>& in) {
  std::array<CopyAxis, 4> sorted, axes;
  sorted.fill({1, 0, 0});
  axes.fill({1, 0, 0});
  for (int d = 0; d < N; ++d) sorted[d] = {out.size(d), out.stride(d), in.stride(d)};
  std::ranges::sort(sorted, {}, [](const CopyAxis& axis) { return std::abs(axis.out_stride); });
  int count = 0;
  for (const CopyAxis& axis : sorted) {
    if (axis.size == 1) continue;
    CopyAxis& inner = axes[std::max(count - 1, 0)];
    if (count > 0 && axis.out_stride == inner.size * inner.out_stride && axis.in_stride == inner.size * inner.in_stride)
      inner.size *= axis.size;
    else
      axes[count++] = axis;
  }
  for (int d = 2; d < count; ++d)
    if (axes[d].in_stride != 0 &&
        std::abs(axes[d].in_stride) < std::min(std::abs(axes[0].in_stride), std::abs(axes[1].in_stride)))
      std::swap(axes[1], axes[d]);
  std::ranges::reverse(axes);
  return axes;
}

void launch_copy(const Stream& stream, const TensorRef<void, 4>& out, const TensorRef<const void, 4>& in,
                 const Config& config) {
  static const Kernel kernel = chained_kernel("copy", copy_kernel);
  const int64_t matrices = out.size(0) * out.size(1);
  if (matrices <= Grid::kMaxYZ) return launch_tiles(kernel, stream, config, std::tuple{matrices > 1}, out, in);
  const int d = out.size(0) > out.size(1) ? 0 : 1;
  const int64_t half = out.size(d) / 2, rest = out.size(d) - half;
  launch_copy(stream, out.narrow(d, 0, half), in.narrow(d, 0, half), config);
  launch_copy(stream, out.narrow(d, half, rest), in.narrow(d, half, rest), config);
}

template <int N>
void run(const Stream& stream, const TensorRef<void, N>& out, const TensorRef<const void, N>& in,
         const Config& config) {
  expect_sizes("copy", "out", out.sizes(), in.sizes());
  expect_no_overlap("copy", {{"out", out}}, {{"in", in, "out"}});
  if (std::ranges::count(out.sizes(), 0) > 0) return;
  const auto [a, b, c, d] = axes_of(out, in);
  const std::array sizes{a.size, b.size, c.size, d.size};
  launch_copy(stream, out.template as_strided<4>(sizes, {a.out_stride, b.out_stride, c.out_stride, d.out_stride}),
              in.template as_strided<4>(sizes, {a.in_stride, b.in_stride, c.in_stride, d.in_stride}), config);
}

}  // namespace

void copy(const Stream& stream, Vector<void> out, Vector<const void> in, const Config& config) {
  run(stream, out, in, config);
}

void copy(const Stream& stream, Matrix<void> out, Matrix<const void> in, const Config& config) {
  run(stream, out, in, config);
}

void copy(const Stream& stream, TensorRef<void, 3> out, TensorRef<const void, 3> in, const Config& config) {
  run(stream, out, in, config);
}

void copy(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in, const Config& config) {
  run(stream, out, in, config);
}

}  // namespace tw::kernels
