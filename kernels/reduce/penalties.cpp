// A program takes a part of one row's vocabulary, and counts the tokens of the history that fall in it.
#include <tilewright/kernels/sampling.h>

#include "kernels/common/row_setting.h"
#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr const char* kName = "penalize";
/// The tokens of the history that one iteration counts.
constexpr int kStep = 2048;

void penalize_kernel(View<void, 2> out, View<const void, 2> logits, View<const int32_t, 2> history,
                     View<const int32_t, 1> lengths, View<const float, 1> repetition, View<const float, 1> frequency,
                     View<const float, 1> presence, View<const int32_t, 1> prompt_lengths, int cols) {
  auto row = program_id(0), left = program_id(1) * cols;
  auto length = maximum(Index(lengths.load({row})), 0);
  auto prompt = clamp(Index(prompt_lengths.load({row})), 0, length);
  auto factor = repetition.load({row}, {}, 1), per_use = frequency.load({row}), once = presence.load({row});
  device_assert(length <= history.size(1), "penalize: row {} has length {}, but `history` holds {} tokens", row, length,
                history.size(1));
  device_assert(length == 0 || (factor > 0 && isfinite(factor) && isfinite(per_use) && isfinite(once)),
                "penalize: the penalties of row {} are {}, {} and {}, but must be finite, and `repetition` positive",
                row, factor, per_use, once);

  auto highest = full<int32_t>({kStep}, -1);
  const auto count = [&](const Index& first, const Index& end) {
    auto counts = zeros<int32_t>({cols});
    for (auto at : range(first, end, kStep)) {
      auto token = history[row].narrow(0, 0, end).load({at}, {kStep}, -1);
      highest = maximum(highest, token);
      counts += histogram(maximum(token, -1) - cast<int32_t>(left), cols);
    }
    return counts;
  };
  auto generated = count(prompt, length);
  auto is_repeated = generated > 0 || count(0, where(factor == 1, 0, prompt)) > 0;
  auto x = logits.load<float>({row, left}, {cols});
  x = where(is_repeated, where(x > 0, x / factor, x * factor), x);
  out.store({row, left}, where(generated > 0, x - (per_use * cast<float>(generated) + once), x));
  auto token = max(highest);
  device_assert(token < logits.size(1), "penalize: row {} has the token {}, outside a vocabulary of {}", row, token,
                logits.size(1));
}

}  // namespace

void penalize(const Stream& stream, Matrix<void> out, Matrix<const void> logits, Matrix<const int32_t> history,
              Vector<const int32_t> lengths, const Penalties& penalties, const Config& overrides) {
  static const Kernel kernel = chained_kernel(kName, penalize_kernel);
  const auto [rows, vocabulary] = logits.sizes();
  expect_floats(kName, {{"out", out.dtype()}, {"logits", logits.dtype()}});
  expect_sizes(kName, "out", out.sizes(), logits.sizes());
  expect_sizes(kName, "history", history.sizes(), {rows, history.size(1)});
  expect_sizes(kName, "lengths", lengths.sizes(), {rows});
  expect_no_overlap(kName, {{"out", out}}, {{"logits", logits, "out"}, {"history", history}, {"lengths", lengths}});
  const Config config = overridden({.tile_cols = extent_for(vocabulary, 256, 4096), .warps = 8}, overrides);
  const RowSetting setting(kName, {"out", out});
  launch(kernel, stream, {rows, ceil_div(vocabulary, config.tile_cols)}, config, out, logits, unspecialized(history),
         unspecialized(lengths), unspecialized(setting("repetition", penalties.repetition)),
         unspecialized(setting("frequency", penalties.frequency)),
         unspecialized(setting("presence", penalties.presence)),
         unspecialized(setting("prompt_lengths", penalties.prompt_lengths)), config.tile_cols);
}

}  // namespace tw::kernels
