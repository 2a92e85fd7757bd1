// A score_mod in the backward pass, where a tile of scores is [keys, queries].
#pragma once

#include <tilewright/kernels/detail/attention.h>
#include <tilewright/vjp.h>

namespace tw::kernels {

class TransposedScoreMod {
 public:
  /// Applies `score_mod` to `scores`, unless it is empty. `query` and `key` are the positions of the tile's corner.
  TransposedScoreMod(const detail::AnyScoreMod& score_mod, Tile<float>& scores, const Index& sequence,
                     const Index& head, const Index& query, const Index& key) {
    if (!score_mod) return;
    const Shape shape = scores.shape();
    const ScorePlace at{sequence, head, cast<int32_t>(query + arange(shape[1]).as_row()),
                        cast<int32_t>(key + arange(shape[0]).as_column())};
    const auto [result, pullback] =
        vjp([&](const Tile<float>& x) { return broadcast_to(score_mod(x, at), shape); }, scores);
    scores = result;
    pullback_.emplace(pullback);
  }

  /// From the gradient of the modified scores to that of the plain ones.
  Tile<float> pull_back(const Tile<float>& gradient) const { return pullback_ ? (*pullback_)(gradient) : gradient; }

 private:
  std::optional<Pullback<std::tuple<Tile<float>>, float>> pullback_;
};

}  // namespace tw::kernels
