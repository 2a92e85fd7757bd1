#include "kernels/attention/checks.h"
#include "kernels/attention/q8_0.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

struct CacheTile {
  int heads, head_size, value_size;
  bool is_q8_0;
};

/// Rounds as ggml's `quantize_row_q8_0_ref` does. `rows` is [key heads, blocks * 17].
void store_q8_0(const View<uint16_t, 2>& rows, const Index& top, const Tile<float>& heads) {
  const int64_t count = heads.size(0), blocks = heads.size(1) / kBlockValues;
  auto x = reshape(heads, {count, blocks, kBlockValues});
  auto scale = max(abs(x), axis(2), keep_dims) / 127;
  auto values = cast<int8_t>(round(x * where(scale > 0, 1 / scale, 0)));
  auto [low, high] = split(reshape(cast<uint16_t>(cast<uint8_t>(values)), {count, blocks, kBlockValues / 2, 2}));
  const View<uint16_t, 3> all(rows.data(), {rows.size(0), blocks, kBlockHalves}, {rows.stride(0), kBlockHalves, 1});
  all.store({top, 0, 0}, bitcast<uint16_t>(cast<f16>(scale)));
  all.store({top, 0, 1}, cast<uint16_t>(low | high << 8));
}

void write_cache_kernel(View<void, 4> keys, View<void, 4> values, View<const int32_t, 2> page_table,
                        View<const void, 3> k, View<const void, 3> v, View<const int32_t, 1> sequences,
                        View<const int32_t, 1> positions, Scalar<float> key_scale, Scalar<float> value_scale,
                        CacheTile tile) {
  auto token = program_id(0), top = program_id(1) * tile.heads;
  auto key = k.load<float>({token, top, 0}, {tile.heads, tile.head_size});
  auto value = v.load<float>({token, top, 0}, {tile.heads, tile.value_size});
  auto sequence = sequences.load({token}), position = positions.load({token});
  // A negative sequence, position or page marks padding, which the views drop.
  auto is_padding = sequence < 0 || position < 0;
  auto page = page_table.load({sequence, where(position < 0, -1, position / keys.size(2))}, {}, -1);
  const auto store = [&](const View<void, 4>& cache, const Tile<float>& heads, const Scalar<float>& scale) {
    const View<void, 2> rows = cache[page].select(1, position % keys.size(2));
    if (tile.is_q8_0)
      when(page >= 0 && page < keys.size(0), [&] { store_q8_0(rows.as<uint16_t>(), top, heads); });
    else
      rows.store({top, 0}, cache.dtype() == DType::f8e4m3 ? heads / scale : heads);
  };
  store(keys, key, key_scale);
  store(values, value, value_scale);

  auto capacity = page_table.size(1) * keys.size(2);
  device_assert(is_padding || sequence < page_table.size(0),
                "write_cache: sequence {} is outside a page table of {} sequences", sequence, page_table.size(0));
  device_assert(is_padding || position < capacity,
                "write_cache: position {} of sequence {} is outside a page table that holds {} positions", position,
                sequence, capacity);
  device_assert(page < keys.size(0),
                "write_cache: position {} of sequence {} is on page {}, outside a cache of {} pages", position,
                sequence, page, keys.size(0));
}

}  // namespace

void write_cache(const Stream& stream, const AnyPagedCache& cache, TensorRef<const void, 3> k,
                 TensorRef<const void, 3> v, Vector<const int32_t> sequences, Vector<const int32_t> positions,
                 const Config& overrides) {
  constexpr const char* kName = "write_cache";
  static const auto kernel = chained_kernel(kName, write_cache_kernel);
  const int64_t tokens = k.size(0), heads = cache.keys.size(1);
  checked_page_size(kName, cache);
  expect_floats(kName, {{"k", k.dtype()}, {"v", v.dtype()}});
  expect_sizes(kName, "k", k.sizes(), {tokens, heads, head_size_of(cache.keys, cache.is_q8_0)});
  expect_sizes(kName, "v", v.sizes(), {tokens, heads, head_size_of(cache.values, cache.is_q8_0)});
  expect_sizes(kName, "sequences", sequences.sizes(), {tokens});
  expect_sizes(kName, "positions", positions.sizes(), {tokens});
  expect_no_overlap(
      kName, {{"cache.keys", cache.keys}, {"cache.values", cache.values}},
      {{"cache.page_table", cache.page_table}, {"k", k}, {"v", v}, {"sequences", sequences}, {"positions", positions}});
  const Config config = overridden({.tile_rows = extent_for(heads, 1, 8), .warps = 2}, overrides);
  launch(kernel, stream, {tokens, ceil_div(heads, config.tile_rows)}, config, cache.keys, cache.values,
         cache.page_table, k, v, sequences, positions, cache.key_scale, cache.value_scale,
         CacheTile{config.tile_rows, checked_head_size(kName, k.size(2), kLargestLatentKey),
                   checked_head_size(kName, v.size(2), kLargestLatentKey), cache.is_q8_0});
}

}  // namespace tw::kernels
