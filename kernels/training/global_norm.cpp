#include <tilewright/kernels/gradients.h>
#include <tilewright/scratch.h>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr int kMostPrograms = 1024;

/// The squares are summed in f64, where they neither overflow nor vanish. A power of 2 keeps those of one vector in the
/// range of f32, which spares most conversions.
template <class T>
void squares_kernel(Ptr<double> partials, View<const T, 1> gradient, int width) {
  constexpr int kGroup = 16 / sizeof(T);
  auto total = zeros<double>({ceil_div(width, kGroup)});
  for (auto at : range(program_id(0) * width, gradient.size(0), num_programs(0) * width).stages(3)) {
    auto x = cast<float>(reshape(gradient.load({at}, {width}), {total.size(), kGroup}));
    auto largest = clamp(max(abs(x), axis(1), keep_dims), 0x1p-126F, 0x1p126F);
    auto scale = bitcast<float>(bitcast<uint32_t>(largest) & 0x7F800000);
    auto scaled = x * bitcast<float>(0x7F000000 - bitcast<uint32_t>(scale));
    auto wide = cast<double>(ravel(scale));
    total += wide * wide * sum(scaled * scaled, axis(1));
  }
  store(partials + program_id(0), sum(total));
}

void root_kernel(View<float, 1> norm, View<const double, 1> partials) {
  norm.store({0}, cast<float>(sqrt(sum(partials.load({0}, {kMostPrograms})))));
}

template <class T>
void run(const Stream& stream, Vector<float> norm, Vector<const T> gradient, const Config& overrides) {
  constexpr const char* kName = "global_norm";
  static const Kernel squares = chained_kernel(kName, squares_kernel<T>);
  static const Kernel root = chained_kernel("global_norm_root", root_kernel);
  expect_sizes(kName, "norm", norm.sizes(), {1});
  expect_no_overlap(kName, {{"norm", norm}}, {{"gradient", gradient}});
  const Config config = overridden({.tile_cols = 8192 / sizeof(T), .warps = 8}, overrides);
  expect_setting(config.tile_cols % 8 == 0, kName, "tile_cols", config.tile_cols, "a multiple of 8");
  const int64_t programs = std::min<int64_t>(ceil_div(gradient.size(0), config.tile_cols),
                                             std::min(4 * stream.device().info().multiprocessors, kMostPrograms));
  const Scratch scratch(stream, programs * sizeof(double));
  auto* const partials = static_cast<double*>(scratch.data());
  launch(squares, stream, programs, config, partials, gradient, config.tile_cols);
  root.launch(stream, 1, norm, view(partials, programs));
}

}  // namespace

#define TW_DEFINE(T)                                                                                           \
  void global_norm(const Stream& stream, Vector<float> norm, Vector<const T> gradient, const Config& config) { \
    run(stream, norm, gradient, config);                                                                       \
  }
TW_FOR_EACH_FLOAT(TW_DEFINE)

}  // namespace tw::kernels
