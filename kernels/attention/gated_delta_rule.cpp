// The gated delta rule in chunks (Yang, Kautz and Hatamizadeh, 2024). Within a chunk, let G be the running sum of g,
// and D[i][j] = exp(G[i] - G[j]) for j <= i. With the state S from before the chunk, and `*` for elementwise products:
//
//   U   = inverse(I + strictly_lower(beta * K K' * D)) diag(beta) (V - exp(G) * K S)
//   out = scale (exp(G) * Q S + (Q K' * D) U)
//   S   = exp(G[last]) S + K' (exp(G[last] - G) * U)
//
// A first kernel computes all that needs no state, for every chunk at once. The second runs through the chunks of one
// head. It computes everything transposed, so that S and U are left operands, and never leave their registers.
#include <tilewright/kernels/delta_rule.h>
#include <tilewright/scratch.h>

#include <cmath>

#include "kernels/attention/checks.h"
#include "kernels/attention/planning.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "gated_delta_rule";
/// A gate below this forgets everything in f32. Raising it keeps the differences of G accurate, and finite.
constexpr float kLowestGate = -100;

struct Tiling {
  int chunk, key_size;
  /// A program's share of the value size.
  int values;
};

Tile<float> last_of(const Tile<float>& x) { return slice(x, axis(0), x.size(0) - 1, x.size(0)); }

/// The inverse of I + `lower`, which is strictly lower triangular. Each round joins the inverses of two neighbouring
/// blocks on the diagonal, X and Y, by -Y `lower` X below them. f16 has as many digits as tf32, and these numbers are
/// near 1.
Tile<float> inverse_of_unit_lower(const Tile<float>& lower) {
  const int64_t size = lower.size(0);
  auto index = cast<int32_t>(arange(size));
  auto apart = index.as_column() ^ index;
  auto inverse = where(apart == 0, 1.0F, where(apart == 1, -lower, 0));
  for (int block = 2; block < size; block *= 2) {
    auto blocks = cast<f16>(inverse);
    auto between = cast<f16>(where(apart >= block && apart < 2 * block, -lower, 0));
    inverse = dot(cast<f16>(dot(blocks, between)), blocks, inverse);
  }
  return inverse;
}

/// `solvers` gets the matrix that gives U, `scores` gets Q K' * D, and `decays` gets exp(G) and exp(G[last] - G).
template <class T>
void chunk_kernel(View<T, 4> solvers, View<T, 4> scores, View<float, 4> decays, View<const T, 4> q, View<const T, 4> k,
                  View<const float, 3> g, View<const T, 3> beta, Tiling tile) {
  auto top = program_id(0) * tile.chunk, head = program_id(1), batch = program_id(2);
  auto key_head = head / (g.size(1) / k.size(1));
  auto queries = q.load({batch, key_head, top, 0}, {tile.chunk, tile.key_size});
  auto keys = k.load({batch, key_head, top, 0}, {tile.chunk, tile.key_size});
  auto betas = cast<float>(beta.load({batch, head, top}, {tile.chunk}));
  auto gates = cumsum(maximum(g.load({batch, head, top}, {tile.chunk}), kLowestGate, keep_nan));
  decays.store({batch, head, 0, top}, fast::exp(gates));
  decays.store({batch, head, 1, top}, fast::exp(last_of(gates) - gates));

  auto col = cast<int32_t>(arange(tile.chunk)), row = col.as_column();
  auto decay = fast::exp(gates.as_column() - gates);
  scores.store({batch, head, top, 0}, cast<T>(where(col <= row, dot(queries, transpose(keys)) * decay, 0)));
  auto lower = where(col < row, dot(keys, transpose(keys)) * decay * betas.as_column(), 0);
  solvers.store({batch, head, top, 0}, cast<T>(inverse_of_unit_lower(lower) * betas));
}

template <class T>
void recurrence_kernel(View<T, 4> out, View<float, 4> final_state, View<const float, 4> initial_state,
                       View<const T, 4> q, View<const T, 4> k, View<const T, 4> v, View<const T, 4> solvers,
                       View<const T, 4> scores, View<const float, 4> decays, Scalar<float> scale, Tiling tile) {
  auto left = program_id(0) * tile.values, head = program_id(1), batch = program_id(2);
  auto key_head = head / (v.size(1) / k.size(1));
  auto state = transpose(initial_state.load({batch, head, 0, left}, {tile.key_size, tile.values}));
  for (auto top : range(0, v.size(2), tile.chunk)) {
    auto queries = q.load({batch, key_head, top, 0}, {tile.chunk, tile.key_size});
    auto keys = k.load({batch, key_head, top, 0}, {tile.chunk, tile.key_size});
    auto values = transpose(v.load({batch, head, top, left}, {tile.chunk, tile.values}));
    auto solver = solvers.load({batch, head, top, 0}, {tile.chunk, tile.chunk});
    auto score = scores.load({batch, head, top, 0}, {tile.chunk, tile.chunk});
    auto from_start = decays.load({batch, head, 0, top}, {tile.chunk}),
         to_end = decays.load({batch, head, 1, top}, {tile.chunk});

    auto before = cast<T>(state);
    auto errors = cast<float>(values) - dot(before, transpose(keys)) * from_start;
    auto updates = dot(cast<T>(errors), transpose(solver));
    state = dot(cast<T>(updates * to_end), keys, state * last_of(from_start));
    auto result = dot(cast<T>(updates), transpose(score), dot(before, transpose(queries)) * from_start);
    out.store({batch, head, top, left}, transpose(cast<T>(result * scale)));
  }
  final_state.store({batch, head, 0, left}, transpose(state));
}

/// A warp takes 16 of the values, with half of the state if keys are wide. Two warpgroups hide each other's work, but
/// only pay once every multiprocessor is busy. Short chunks are then faster too, since their inverses are less work.
Config delta_rule_config(int64_t heads, int key_size, int value_size, const DeviceInfo& device) {
  const bool is_wide = key_size > 128;
  if (!device.target->has_wgmma) return {.tile_rows = is_wide ? 16 : 32, .tile_cols = 32, .warps = 4, .stages = 2};
  const bool is_full = !is_wide && value_size > 64 && heads * ceil_div(value_size, 64) > device.multiprocessors;
  return {.tile_rows = is_wide || is_full ? 32 : 64,
          .tile_cols = is_full ? 128 : 64,
          .warps = is_full || is_wide ? 8 : 4,
          .stages = 3,
          .cluster = 1,
          .persistent = false};
}

template <class T>
void run(const Stream& stream, TensorRef<T, 4> out, TensorRef<const T, 4> q, TensorRef<const T, 4> k,
         TensorRef<const T, 4> v, TensorRef<const float, 3> g, TensorRef<const T, 3> beta,
         const DeltaRuleOptions& options, const Config& overrides) {
  // Its dots wait for one another, so it needs several programs on a multiprocessor more than it needs a producer.
  static const auto chunks =
      chained_kernel("gated_delta_rule_chunks", chunk_kernel<T>, {.persistent = false, .tma = false});
  static const auto recurrence = chained_kernel(kName, recurrence_kernel<T>);
  const int64_t batch = q.size(0), length = q.size(1), heads = v.size(2);
  expect_sizes(kName, "k", k.sizes(), q.sizes());
  expect_sizes(kName, "v", v.sizes(), {batch, length, heads, v.size(3)});
  expect_sizes(kName, "out", out.sizes(), v.sizes());
  expect_sizes(kName, "g", g.sizes(), {batch, length, heads});
  expect_sizes(kName, "beta", beta.sizes(), g.sizes());
  expect_setting(heads == 0 || (k.size(2) > 0 && heads % k.size(2) == 0), kName, "v.size(2)",
                 static_cast<double>(heads), "a multiple of the heads of `k`");
  const int key_size = checked_head_size(kName, k.size(3)), value_size = checked_head_size(kName, v.size(3));
  const std::array<int64_t, 4> state_sizes{batch, heads, key_size, value_size};
  if (options.initial_state) expect_sizes(kName, "initial_state", options.initial_state->sizes(), state_sizes);
  if (options.final_state) expect_sizes(kName, "final_state", options.final_state->sizes(), state_sizes);
  // An empty view loads as zeros, and drops what is stored.
  const auto none = view<float>(nullptr, 0, 0, 0, 0), final_state = options.final_state.value_or(none);
  const TensorRef<const float, 4> initial_state = options.initial_state.value_or(none);
  expect_no_overlap(
      kName, {{"out", out}, {"final_state", final_state}},
      {{"q", q}, {"k", k}, {"v", v}, {"g", g}, {"beta", beta}, {"initial_state", initial_state, "final_state"}});
  const float scale = checked_scale(kName, {.scale = options.scale}, key_size);

  const Config config =
      overridden(delta_rule_config(batch * heads, key_size, value_size, stream.device().info()), overrides);
  const Tiling tile{config.tile_rows, padded<T>(key_size), config.tile_cols};
  const int64_t chunk_count = ceil_div(length, tile.chunk), rows = chunk_count * tile.chunk,
                tokens = batch * heads * rows;
  const Scratch scratch(stream, 2 * tokens * (tile.chunk * sizeof(T) + sizeof(float)));
  const auto decays = view(static_cast<float*>(scratch.data()), batch, heads, 2, rows);
  const auto solvers = view(reinterpret_cast<T*>(decays.data() + 2 * tokens), batch, heads, rows, tile.chunk);
  const auto scores = view(solvers.data() + tokens * tile.chunk, batch, heads, rows, tile.chunk);
  const auto by_head = [](const auto& x) { return x.transposed(1, 2); };
  chunks.launch(stream, Grid(chunk_count, heads, batch), solvers, scores, decays, by_head(q), by_head(k), by_head(g),
                by_head(beta), tile);
  launch(recurrence, stream, Grid(ceil_div(value_size, tile.values), heads, batch), config, by_head(out), final_state,
         initial_state, by_head(q), by_head(k), by_head(v), solvers, scores, decays, scale, tile);
}

}  // namespace

#define TW_DEFINE(T)                                                                                                 \
  void gated_delta_rule(const Stream& stream, TensorRef<T, 4> out, TensorRef<const T, 4> q, TensorRef<const T, 4> k, \
                        TensorRef<const T, 4> v, TensorRef<const float, 3> g, TensorRef<const T, 3> beta,            \
                        const DeltaRuleOptions& options, const Config& config) {                                     \
    run(stream, out, q, k, v, g, beta, options, config);                                                             \
  }
TW_FOR_EACH_HALF(TW_DEFINE)

}  // namespace tw::kernels
