// `linear` on the tensor cores. For blocks it computes the transposed product, as Machete does: the weights come by TMA
// as they lie in the file, and are dequantised in registers as the left operand. Four threads share a row of that
// operand and hold its pairs of elements in turn. So that each can keep the chunk that it decoded, a first kernel
// permutes K in `x` to match.
#include "kernels/common/launch.h"
#include "kernels/quantized/linear_kernel.h"
#include "kernels/quantized/prepare_rows.h"

namespace tw::kernels {
namespace {

/// A thread holds two rows of an operand, which are this far apart.
constexpr int kRowsApart = 8;

/// The rows of both, so that a thread gets the same row of each.
template <class T>
Tile<T> paired_rows(const Tile<T>& a, const Tile<T>& b) {
  const Shape shape{a.size(0) / kRowsApart, kRowsApart, a.size(1)};
  return reshape(concat(reshape(a, shape), reshape(b, shape), 1), {2 * a.size(0), a.size(1)});
}

template <class T>
std::vector<Tile<T>> paired_rows(std::vector<Tile<T>> tiles, const std::vector<Tile<T>>& others) {
  for (size_t i = 0; i < tiles.size(); ++i) tiles[i] = paired_rows(tiles[i], others[i]);
  return tiles;
}

/// A thread's chunk of one span of each row, in tiles of [rows, kSpanChunks]. A gate's rows are paired with the others.
class Span {
 public:
  Span(const std::vector<WeightRows>& matrices, const Index& left, int rows, const Index& number) {
    const WeightRows &first = matrices.front(), &last = matrices.back();
    const Index chunk = arange(kSpanChunks).as_row();
    if (!first.is_words() || !last.is_words()) {
      for (const WeightRows& matrix : matrices)
        groups_.push_back(matrix.load_chunks(left + arange(rows).as_column(), number * kSpanChunks + chunk));
      return;
    }
    BlockReader::Fetch fetch = first.stage(left, rows, number, 1);
    if (matrices.size() > 1)
      fetch = [=, gate = last.stage(left, rows, number, 1)](const auto&... place) {
        return paired_rows(fetch(place...), gate(place...));
      };
    groups_.push_back(decode_staged(first.format(), fetch, chunk, /*starts_row=*/false));
  }

  /// Dequantises `count` of each thread's weights into an operand. All at once would not fit in registers.
  template <class T>
  Tile<T> weights(int first, int count, bool rounds_scales) const {
    const auto own = [&](const std::vector<WeightGroup>& groups) {
      const int size = size_of(groups.front()), step = std::min(size, count);
      std::vector<Tile<T>> all;
      for (int i = first; i < first + count; i += step)
        all.push_back(paired_weights_of<T>(part_of(groups[i / size], i % size, step), rounds_scales));
      return interleave_pairs(concat_all(all, -1), all.front().size(0), count);
    };
    return groups_.size() == 1 ? own(groups_.front()) : paired_rows(own(groups_.front()), own(groups_.back()));
  }

 private:
  /// For each matrix whose rows are still apart.
  std::vector<std::vector<WeightGroup>> groups_;
};

/// What a program multiplies: `count` iterations from number `first`.
struct Work {
  const RoutedRows& rows;
  Index left, first, count;
};

template <class T>
Products multiply_blocks(const LinearKernel& kernel, const View<const T, 2>& x, const Work& work) {
  const LinearTile& tile = kernel.tile;
  const std::vector<WeightRows> matrices = kernel.matrices(work.rows.group());
  const int height = tile.cols * static_cast<int>(matrices.size()), width = tile.depth / kSpanChunks;
  auto acc = zeros<float>({height, tile.rows});
  for (auto done : range(work.count)) {
    auto number = work.first + done;
    const Span span(matrices, work.left, tile.cols, number);
    for (int k = 0; k < kSpanWeights; k += tile.depth) {
      auto lhs = span.weights<T>(k / kSpanChunks, width, kernel.fusion.is_in_f16);
      acc = dot(lhs, transpose(work.rows.load(x, number * kSpanWeights + k, tile.depth)), acc);
    }
  }
  if (matrices.size() == 1) return {transpose(acc)};
  auto pairs = reshape(acc, {tile.cols / kRowsApart, 2, kRowsApart, tile.rows});
  const auto own = [&](int i) { return transpose(reshape(slice(pairs, axis(1), i, i + 1), {tile.cols, tile.rows})); };
  return {own(0), own(1)};
}

template <class T>
Products multiply_plain(const LinearKernel& kernel, const View<const T, 2>& x, const Work& work) {
  const LinearTile& tile = kernel.tile;
  const std::vector<WeightRows> matrices = kernel.matrices(work.rows.group());
  Products acc(matrices.size(), zeros<float>({tile.rows, tile.cols}));
  for (auto done : range(work.count)) {
    auto k = (work.first + done) * tile.depth;
    auto lhs = work.rows.load(x, k, tile.depth);
    std::vector<Tile<T>> rhs;
    for (const WeightRows& matrix : matrices) rhs.push_back(matrix.load<T>(work.left, k, {tile.cols, tile.depth}));
    for (size_t i = 0; i < acc.size(); ++i) acc[i] = dot(lhs, transpose(rhs[i]), acc[i]);
  }
  return acc;
}

}  // namespace

void trace_matmul(const LinearKernel& kernel) {
  const LinearTile& tile = kernel.tile;
  const LinearFusion& fusion = kernel.fusion;
  const bool has_blocks = kernel.format().decode != nullptr;
  const int depth = has_blocks ? kSpanWeights : tile.depth;
  auto split = program_id(0) % tile.splits, across = ceil_div(kernel.y.size(1), tile.cols);
  auto down = kernel.fusion.is_routed ? num_programs(0) / across : ceil_div(kernel.x.size(0), tile.rows);
  auto place = grouped_order(program_id(0) / tile.splits, tile.along_rows ? across : down,
                             tile.along_rows ? down : across, tile.group);
  auto block = tile.along_rows ? place.col : place.row, left = (tile.along_rows ? place.row : place.col) * tile.cols;
  // All splits have the same trip count. The last may reach past the operands.
  auto count = ceil_div(kernel.x.size(1), tile.splits * depth);
  wait_for_prior_grid();

  const RoutedRows rows({kernel.blocks, kernel.a_rows, kernel.c_rows, kernel.row_weights,
                         RoutingConstants{fusion.is_routed, /*gathers=*/false, fusion.scatters, fusion.is_weighted}},
                        block, tile.rows, kernel.x.size(0), kernel.y.size(0));
  const Work work{rows, left, split * count, rows.depth_of(count)};
  Products products = kernel.x.visit<f16, bf16, float>(
      [&](const auto& x) { return has_blocks ? multiply_blocks(kernel, x, work) : multiply_plain(kernel, x, work); });
  release_next_grid();
  if (fusion.is_in_f16)
    for (Tile<float>& each : products) each *= rows.load(kernel.x_scales, 0, 1);

  const Corner at{rows.group(), block * tile.rows, left};
  if (tile.splits > 1) {
    for (size_t i = 0; i < products.size(); ++i) kernel.partials.store({split, i, at.row, left}, products[i]);
    return;
  }
  const Tile<float> result = kernel.finished(products, at, kernel.load_terms(at, products.front().shape()));
  kernel.y.visit<f16, bf16, float>([&](const auto& y) { rows.store(y, left, result); });
}

/// Adds the partials in order, so that the result is deterministic.
void trace_reduce(const LinearKernel& kernel) {
  const LinearTile& tile = kernel.tile;
  wait_for_prior_grid();
  release_next_grid();
  auto across = ceil_div(kernel.y.size(1), tile.cols);
  const Corner at{0, program_id(0) / across * tile.rows, program_id(0) % across * tile.cols};
  const Terms terms = kernel.load_terms(at, {tile.rows, tile.cols});
  Products products(kernel.fusion.has_gate ? 2 : 1, zeros<float>({tile.rows, tile.cols}));
  for (auto first : range(0, kernel.partials.size(0), tile.depth).stages(1))
    for (int split = 0; split < tile.depth; ++split)
      for (size_t i = 0; i < products.size(); ++i)
        products[i] += kernel.partials.load({first + split, i, at.row, at.col}, {tile.rows, tile.cols});
  kernel.y.store({at.row, at.col}, kernel.finished(products, at, terms));
}

}  // namespace tw::kernels
