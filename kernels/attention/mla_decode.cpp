// Decoding with multi-head latent attention (DeepSeek-V2, 2024), with the up-projections absorbed into the query and
// the output. A token of the cache is a latent vector, which is both key and value, and then a part that carries RoPE.
// A program takes a block of heads, and one split of their sequence's tokens.
#include <tilewright/kernels/detail/attention.h>
#include <tilewright/kernels/mla.h>

#include <cmath>

#include "kernels/attention/online_softmax.h"
#include "kernels/attention/planning.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "mla_decode";
constexpr int kMaxLatentSize = 512, kMaxRopeSize = 64, kMaxSplits = 32;

struct Tiling {
  int heads, keys, latent_size, rope_size, page_size;
  bool is_split;
};

/// The tokens of one iteration: those from `left` on, with zeros from `end` on.
template <class T>
class Tokens {
 public:
  Tokens(const View<const T, 3>& cache, const View<const int32_t, 1>& pages, const Index& left, const Index& end,
         const Tiling& tile)
      : cache_(cache), left_(left), end_(end), tile_(tile) {
    auto key = left + arange(tile.keys);
    page_ = is_on_one_page() ? pages.load({left / tile.page_size})
                             : tw::load(pages.data() + key / tile.page_size * pages.stride(0), key < end, -1);
  }

  Tile<T> load(int first, int width) const {
    if (is_on_one_page()) {
      auto slot = left_ % tile_.page_size;
      return cache_[page_].narrow(0, 0, slot + end_ - left_).load({slot, first}, {tile_.keys, width});
    }
    auto page = page_.as_column();
    auto slot = (left_ + arange(tile_.keys).as_column()) % tile_.page_size;
    return tw::load(
        cache_.data() + page * cache_.stride(0) + slot * cache_.stride(1) + (first + arange(width)) * cache_.stride(2),
        page >= 0 && page < cache_.size(0));
  }

  Tile<bool> is_visible() const {
    return page_ >= 0 && cast<int32_t>(arange(tile_.keys)) < cast<int32_t>(end_ - left_);
  }

 private:
  bool is_on_one_page() const { return tile_.page_size % tile_.keys == 0; }

  View<const T, 3> cache_;
  Index left_, end_;
  Tiling tile_;
  /// One for all the tokens, or one for each.
  Tile<int32_t> page_;
};

template <class T>
void mla_kernel(View<T, 3> out, View<float, 4> partials, View<float, 4> statistics, View<const T, 3> q,
                View<const T, 3> cache, View<const int32_t, 2> page_table, View<const int32_t, 1> lengths,
                Scalar<float> scale, Tiling tile) {
  auto top = program_id(0) * tile.heads, sequence = program_id(1), split = program_id(2);
  auto stored = minimum(lengths.load({sequence}), page_table.size(1) * tile.page_size);
  auto split_keys = ceil_div(maximum(stored, 0), num_programs(2) * tile.keys) * tile.keys;
  auto first = maximum(split * split_keys, 0), end = minimum(first + split_keys, stored);

  auto latent_queries = q.load({sequence, top, 0}, {tile.heads, tile.latent_size});
  auto rope_queries = q.load({sequence, top, tile.latent_size}, {tile.heads, tile.rope_size});
  auto acc = zeros<float>({tile.heads, tile.latent_size});
  OnlineSoftmax softmax({tile.heads, 1});
  for (auto left : range(first, end, tile.keys)) {
    const Tokens<T> tokens(cache, page_table[sequence], left, end, tile);
    auto latent = tokens.load(0, tile.latent_size);
    auto scores = dot(latent_queries, transpose(latent));
    scores = dot(rope_queries, transpose(tokens.load(tile.latent_size, tile.rope_size)), scores);
    auto [weights, rescale] = softmax.add(where(tokens.is_visible(), scores * scale, -INFINITY));
    acc = dot(cast<T>(weights), latent, acc * rescale);
  }

  auto result = acc * inverse_of_sum(softmax.row_sum());
  if (tile.is_split) {
    partials[sequence].select(1, split).store({top, 0}, result);
    statistics[0][sequence].store({top, split}, softmax.row_max());
    statistics[1][sequence].store({top, split}, softmax.row_sum());
  } else {
    out.store({sequence, top, 0}, cast<T>(result));
  }
}

/// An assert on a whole page table would keep the kernel above from TMA. This one runs beside it, and reads nothing
/// that it writes.
void check_kernel(View<const int32_t, 2> page_table, View<const int32_t, 1> lengths, Index pages, Index page_size) {
  constexpr int kStep = 512;
  release_next_grid();
  auto sequence = program_id(0), capacity = page_table.size(1) * page_size;
  Index length = lengths.load({sequence});
  const auto used = page_table[sequence].narrow(0, 0, ceil_div(length, page_size));
  Scalar<int32_t> page = -1;
  for (auto first : range(0, minimum(used.size(0), page_table.size(1)), kStep))
    page = maximum(page, max(used.load({first}, {kStep}, -1)));
  wait_for_prior_grid();
  device_assert(length <= capacity, "mla_decode: sequence {} has length {}, but its page table holds {} positions",
                sequence, length, capacity);
  device_assert(page < pages, "mla_decode: sequence {} is on page {}, outside a cache of {} pages", sequence, page,
                pages);
}

/// FlashMLA's tile for many heads. Its accumulator is half of a multiprocessor's registers.
Config mla_config(int64_t heads, int64_t page_size, const DeviceInfo& device) {
  if (!device.target->has_wgmma) return {.tile_rows = 16, .tile_cols = 16, .warps = 4, .stages = 3};
  if (heads <= 32) return {.tile_rows = 16, .tile_cols = 32, .warps = 4, .stages = 2};
  return {.tile_rows = 64, .tile_cols = page_size % 64 == 0 ? 64 : 32, .warps = 8, .stages = 2};
}

template <class T>
void run(const Stream& stream, TensorRef<T, 3> out, TensorRef<const T, 3> q, TensorRef<const T, 3> cache,
         Matrix<const int32_t> page_table, Vector<const int32_t> lengths, float scale, const Config& overrides) {
  static const auto kernel = chained_kernel(kName, mla_kernel<T>);
  static const Kernel check("mla_check_pages", unchanging(check_kernel), {.dependent_launch = true});
  const int64_t sequences = q.size(0), heads = q.size(1), page_size = cache.size(1);
  const int64_t latent_size = out.size(2), rope_size = q.size(2) - latent_size;
  expect_sizes(kName, "q", q.sizes(), {sequences, heads, cache.size(2)});
  expect_sizes(kName, "out", out.sizes(), {sequences, heads, latent_size});
  expect_sizes(kName, "page_table", page_table.sizes(), {sequences, page_table.size(1)});
  expect_sizes(kName, "lengths", lengths.sizes(), {sequences});
  const auto expect_size = [](const char* what, int64_t size, int64_t most, const char* rule) {
    expect_setting(size >= 1 && size <= most, kName, what, static_cast<double>(size), rule);
  };
  expect_size("out.size(2)", latent_size, kMaxLatentSize, "from 1 to 512");
  expect_size("q.size(2) - out.size(2)", rope_size, kMaxRopeSize, "from 1 to 64");
  expect_size("cache.size(1)", page_size, INT32_MAX, "from 1 to 2^31 - 1");
  expect_setting(std::isfinite(scale), kName, "scale", scale, "finite");
  expect_no_overlap(kName, {{"out", out}},
                    {{"q", q}, {"cache", cache}, {"page_table", page_table}, {"lengths", lengths}});

  const DeviceInfo& device = stream.device().info();
  const Config config = overridden(mla_config(heads, page_size, device), overrides);
  // Two programs of 4 warps fit on a multiprocessor, or one of 8.
  const int64_t blocks = ceil_div(heads, config.tile_rows),
                at_once = int64_t{device.multiprocessors} * 8 / config.warps;
  const int64_t wanted = std::min(at_once / std::max<int64_t>(blocks * sequences, 1),
                                  ceil_div(page_table.size(1) * page_size, 2 * config.tile_cols));
  const int64_t most_splits = config.batch_invariant ? 1 : kMaxSplits;
  const int64_t splits = std::clamp<int64_t>(config.splits > 0 ? config.splits : wanted, 1, most_splits);
  const detail::Partials partials(stream, out.sizes(), splits > 1 ? splits : 0);
  launch(kernel, stream, Grid(blocks, sequences, splits), config, out, partials.values, partials.statistics, q, cache,
         page_table, lengths, scale,
         Tiling{config.tile_rows, config.tile_cols, static_cast<int>(latent_size), static_cast<int>(rope_size),
                static_cast<int>(page_size), splits > 1});
  if (heads > 0) check.launch(stream, sequences, page_table, lengths, cache.size(0), page_size);
  if (splits > 1) partials.merge(stream, as_single_queries(TensorRef<void, 3>(out)));
}

}  // namespace

#define TW_DEFINE(T)                                                                                               \
  void mla_decode(const Stream& stream, TensorRef<T, 3> out, TensorRef<const T, 3> q, TensorRef<const T, 3> cache, \
                  Matrix<const int32_t> page_table, Vector<const int32_t> lengths, float scale,                    \
                  const Config& config) {                                                                          \
    run(stream, out, q, cache, page_table, lengths, scale, config);                                                \
  }
TW_FOR_EACH_HALF(TW_DEFINE)

}  // namespace tw::kernels
