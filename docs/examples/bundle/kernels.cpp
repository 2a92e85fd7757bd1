// Two kernels, and what to compile of them ahead of time. The programs beside this file never see it.
#include <tilewright/aot.h>

void axpy(tw::Ptr<float> y, tw::Ptr<const float> x, tw::Scalar<float> a, tw::Index n, int tile) {
  auto i = tw::program_id(0) * tile + tw::arange(tile);
  tw::store(y + i, a * tw::load(x + i, i < n) + tw::load(y + i, i < n), i < n);
}

struct Tiling {
  int m, n, k;
};

void matmul(tw::View<float, 2> c, tw::View<const tw::bf16, 2> a, tw::View<const tw::bf16, 2> b, Tiling tile) {
  auto row = tw::program_id(1) * tile.m;
  auto col = tw::program_id(0) * tile.n;
  auto acc = tw::zeros<float>({tile.m, tile.n});
  for (auto k : tw::range(0, a.size(1), tile.k))
    acc = tw::dot(a.load({row, k}, {tile.m, tile.k}), b.load({k, col}, {tile.k, tile.n}), acc);
  c.store({row, col}, acc);
}

TW_BUNDLE(bundle) {
  // The arguments are examples: aligned pointers and a length that is a multiple of 16.
  bundle.add(tw::Kernel("axpy", axpy), {.parameters = {"y", "x", "a", "n", "tile"}})
      .variant(nullptr, nullptr, 0, 16, /*tile=*/256)
      .variant({.warps = 8}, nullptr, nullptr, 0, 16, /*tile=*/2048);

  const auto operand = tw::view<tw::bf16>(nullptr, 16, 16);
  bundle
      .add_tuned<Tiling>(tw::Kernel("matmul", matmul), {.file = "tuning.json", .fallback = {{{64, 64, 32}}}},
                         {.parameters = {"c", "a", "b"}})
      .variant(tw::view<float>(nullptr, 16, 16), operand, operand);
}
