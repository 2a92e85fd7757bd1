// `linear` for a few rows of `x`, in one launch and without the tensor cores. Memory bounds it, so a program asks for
// its weights before the prior kernel has ended, and applies the norm itself.
#include "kernels/quantized/fixed_point.h"
#include "kernels/quantized/linear_kernel.h"

namespace tw::kernels {
namespace {

/// The elements of `x` that a thread loads at once beside blocks. More would change their layout on the way.
constexpr int kBlockVector = 4;

/// How far the fixed-point loop's bound on its errors may exceed the terms of a sum. An f32 result keeps about 17 bits
/// at the worst, and usually 21.
float max_error_ratio(DType result, int planes) { return result == DType::f32 || planes < 3 ? 64 : 512; }

/// The rows that a program computes.
struct Tokens {
  Index expert;
  /// The first row of `y`.
  Index top;
  /// Of `x`, for each.
  std::vector<Index> rows;
};

/// With experts, a program has one slot. It ends if that has no expert, or is dropped.
Tokens routed_token(const LinearKernel& kernel) {
  constexpr int kAtOnce = 256;
  const Index slot = program_id(1), slots = num_programs(1);
  Index expert = 0;
  for (auto first : range(0, kernel.starts.size(0) - 1, kAtOnce).stages(1)) {
    auto begin = kernel.starts.load({first}, {kAtOnce}), end = kernel.starts.load({first + 1}, {kAtOnce});
    auto number = first + arange(kAtOnce);
    auto is_expert = number < kernel.starts.size(0) - 1;
    device_assert(!is_expert || (begin >= 0 && begin <= end && end <= slots),
                  "linear: `starts` has {} and {} from index {} on, but must not decrease, and must stay from 0 to {}",
                  begin, end, number, slots);
    expert += sum(is_expert && end <= slot);
  }
  return_if(slot < kernel.starts.load({0}) || expert >= kernel.starts.size(0) - 1);
  const auto checked = [&](const char* name, const View<const int32_t, 1>& rows, const Index& limit) {
    const Index row = rows.load({slot});
    device_assert(row < limit, "linear: `{}` has {}, but there are only {} rows", name, row, limit);
    return row;
  };
  const Index from = kernel.fusion.gathers ? checked("a_rows", kernel.a_rows, kernel.x.size(0)) : slot;
  const Index to = kernel.fusion.scatters ? checked("c_rows", kernel.c_rows, kernel.y.size(0)) : slot;
  return_if(to < 0);
  return {expert, to, {from}};
}

Tokens own_tokens(const LinearKernel& kernel) {
  if (kernel.fusion.is_routed) return routed_token(kernel);
  Tokens tokens{0, program_id(1) * kernel.tile.rows, {}};
  for (int i = 0; i < kernel.tile.rows; ++i) tokens.rows.push_back(tokens.top + i);
  return tokens;
}

/// Products of `x` times the norm's gains, without the norm's factor.
struct Sums {
  Products products;
  /// Of each row of `x`.
  std::vector<Scalar<float>> squares = {};
  /// Whether each output may have lost accuracy.
  std::optional<Tile<bool>> is_suspect = {};
};

/// Some weights of each row as numbers, in [warps, rows, lanes] for each place, with a column for each place.
struct Piece {
  std::vector<Tile<float>> weights;
  Index columns;
};

/// `rows` outputs from `left`, in f32, with weights straight from global memory. `x` is first multiplied by `factors`,
/// if there are any. Tiles are [warps, rows, lanes], so that a thread uses its part of `x` for every row.
Sums multiply_directly(const LinearKernel& kernel, const Tokens& tokens, const Index& left, int rows, int vectors,
                       const std::vector<Scalar<float>>& factors = {}) {
  const int warps = kernel.tile.warps, threads = warps * kLanes;
  const std::vector<WeightRows> matrices = kernel.matrices(tokens.expert);
  const size_t count = tokens.rows.size();
  const Index thread = reshape(arange(threads), {warps, 1, kLanes});
  const auto pieces_of = [&](const WeightRows& matrix, const Index& k) {
    std::vector<Piece> pieces;
    if (kernel.format().decode) {
      for (const WeightGroup& group : matrix.load_chunks(left + arange(rows).as_column(), k / kPartWeights + thread)) {
        const std::vector<Tile<float>> weights = weights_of(group);
        for (int i = 0; i < size_of(group); i += kBlockVector)
          pieces.push_back(
              {{weights.begin() + i, weights.begin() + i + kBlockVector},
               expand_dims(assume_multiple_of(group.first, size_of(group)), -1) + arange(i, i + kBlockVector)});
      }
      return pieces;
    }
    for (int i = 0; i < vectors; ++i) {
      auto columns = k + expand_dims((i * threads + thread) * kMatvecVector, -1) + arange(kMatvecVector);
      pieces.push_back({unstack(matrix.load_columns(left + reshape(arange(rows), {rows, 1, 1}), columns)), columns});
    }
    return pieces;
  };

  std::vector<Tile<float>> acc(matrices.size() * count, zeros<float>({warps, rows, kLanes}));
  std::vector<Tile<float>> squares(count, zeros<float>({warps, 1, kLanes}));
  const int depth = threads * (kernel.format().decode ? kPartWeights : vectors * kMatvecVector);
  for (auto k : range(0, kernel.x.size(1), depth).stages(1)) {
    std::vector<std::vector<Piece>> pieces;
    for (const WeightRows& matrix : matrices) pieces.push_back(pieces_of(matrix, k));
    for (size_t number = 0; number < pieces.front().size(); ++number)
      for (size_t token = 0; token < count; ++token) {
        const Index& columns = pieces.front()[number].columns;
        Tile<float> x = load_columns(kernel.x, tokens.rows[token], columns);
        if (!factors.empty()) x *= factors[token];
        if (kernel.fusion.has_norm) {
          for (const Tile<float>& each : unstack(x)) squares[token] = fma(each, each, squares[token]);
          x *= load_columns(kernel.norm, columns);
        }
        const std::vector<Tile<float>> inputs = unstack(x);
        for (size_t matrix = 0; matrix < matrices.size(); ++matrix) {
          Tile<float>& own = acc[matrix * count + token];
          for (size_t i = 0; i < inputs.size(); ++i) own = fma(pieces[matrix][number].weights[i], inputs[i], own);
        }
      }
  }

  const Tile<float> totals = sum(sum(stack(acc, 0), axis(3)), axis(1));
  Sums sums;
  for (size_t first = 0; first < acc.size(); first += count)
    sums.products.push_back(slice(totals, axis(0), first, first + count));
  if (kernel.fusion.has_norm)
    for (const Tile<float>& each : squares) sums.squares.push_back(sum(each));
  return sums;
}

/// Each thread keeps one chunk of `x` in registers, while rows of blocks stream through shared memory. Tiles are
/// [teams, chunks]. An iteration gives each team `rows_at_once` rows, and lane `i` keeps the sums of iteration `i`.
Sums multiply_staged(const LinearKernel& kernel, const Tokens& tokens, const Index& left) {
  const LinearTile& tile = kernel.tile;
  const int chunks = tile.team_warps * tile.lanes, iterations = tile.cols / tile.teams / tile.rows_at_once;
  const std::vector<WeightRows> matrices = kernel.matrices(tokens.expert);
  const ChunkColumns places(kernel.format(), arange(chunks));
  Sums sums;
  std::vector<Tile<float>> rows;
  for (const Index& row : tokens.rows) rows.push_back(load_columns(kernel.x, row, places.columns));
  const std::optional<Tile<float>> gains =
      kernel.fusion.has_norm ? std::optional(load_columns(kernel.norm, places.columns)) : std::nullopt;
  std::vector<ChunkInputs> inputs;
  for (const Tile<float>& x : rows) {
    if (gains) sums.squares.push_back(sum(x * x));
    inputs.emplace_back(gains ? x * *gains : x, tile.teams, places.has_levels ? tile.planes : 0);
  }

  // By row of the iteration, matrix and token: a sum, and how far it stands above its errors.
  const Shape shape{tile.teams, tile.team_warps, tile.lanes};
  std::vector<Tile<float>> kept(tile.rows_at_once * matrices.size() * inputs.size() * 2, zeros<float>(shape));
  const Index needed = ceil_div(kernel.y.size(1) - left, tile.teams * tile.rows_at_once);
  for (auto iteration : range(minimum(needed, iterations)).stages(tile.stages)) {
    auto next = kept.begin();
    const auto keep = [&](const Tile<float>& terms) {
      *next = where(arange(tile.lanes) == iteration, sum(reshape(terms, shape), axis(2), keep_dims), *next);
      ++next;
    };
    for (int row = 0; row < tile.rows_at_once; ++row)
      for (const WeightRows& matrix : matrices) {
        auto top = left + (iteration * tile.rows_at_once + row) * tile.teams;
        const BlockReader::Fetch staged = matrix.stage(top, tile.teams, std::nullopt, chunks / kSpanChunks);
        const auto groups = decode_staged(kernel.format(), staged, arange(chunks).as_row(), /*starts_row=*/true);
        for (const ChunkInputs& input : inputs) {
          const auto [product, error_bound] = input.dot(groups);
          keep(product);
          keep(fma(abs(product), max_error_ratio(kernel.y.dtype(), tile.planes), -error_bound));
        }
      }
  }

  const int64_t count = std::ssize(inputs), all_rows = std::ssize(matrices) * count;
  auto totals = slice(sum(stack(kept, 0), axis(2)), axis(2), 0, iterations);
  totals = permute(reshape(totals, {tile.rows_at_once, all_rows, 2, tile.teams, iterations}), {1, 4, 0, 3, 2});
  const auto [products, margins] = split(reshape(totals, {all_rows, tile.cols, 2}));
  for (int64_t first = 0; first < all_rows; first += count)
    sums.products.push_back(slice(products, axis(0), first, first + count));
  sums.is_suspect = !all(margins >= 0 && isfinite(products), axis(0));
  return sums;
}

/// Computes the suspect outputs again, one at a time and in f32. That is rare.
void repair(const LinearKernel& kernel, const Tokens& tokens, const Index& left, const Tile<bool>& is_suspect,
            Products& products) {
  when(any(is_suspect), [&] {
    std::vector<Scalar<float>> factors;
    if (kernel.fusion.has_norm)
      for (const Index& row : tokens.rows) factors.push_back(accurate_norm_factor(kernel.x, row, kernel.epsilon));
    for (auto col : range(kernel.tile.cols).stages(1)) {
      auto is_own = arange(kernel.tile.cols) == col;
      when(any(is_own && is_suspect), [&] {
        const Products exact = multiply_directly(kernel, tokens, left + col, 1, 1, factors).products;
        for (size_t i = 0; i < products.size(); ++i) products[i] = where(is_own, exact[i], products[i]);
      });
    }
  });
}

}  // namespace

void trace_matvec(const LinearKernel& kernel) {
  const LinearTile& tile = kernel.tile;
  const Index left = program_id(0) * tile.cols;
  if (tile.prefetch.rows > 0) {
    if (kernel.fusion.has_norm) prefetch_gains(kernel.norm);
    when(program_id(0) < tile.prefetch.programs && program_id(1) == 0, [&] {
      for (const WeightRows& matrix : kernel.matrices(0))
        matrix.prefetch(left + arange(tile.prefetch.rows), tile.prefetch.bytes);
    });
  }
  wait_for_prior_grid();
  release_next_grid();

  const Tokens tokens = own_tokens(kernel);
  const Corner at{tokens.expert, tokens.top, left};
  const Terms terms = kernel.load_terms(at, {tile.rows, tile.cols});
  auto [products, squares, is_suspect] =
      tile.teams > 0 ? multiply_staged(kernel, tokens, left)
                     : multiply_directly(kernel, tokens, left, tile.cols,
                                         ceil_div(tile.depth, tile.warps * kLanes * kMatvecVector));
  for (size_t token = 0; token < squares.size(); ++token) {
    const RowNorm norm(squares[token], kernel.x.size(1), kernel.epsilon);
    for (Tile<float>& each : products) each *= where(arange(tile.rows).as_column() == token, norm.factor, 1);
    is_suspect = is_suspect ? *is_suspect || !norm.is_accurate : !norm.is_accurate;
  }
  if (is_suspect) repair(kernel, tokens, left, *is_suspect && left + arange(tile.cols) < kernel.y.size(1), products);

  Tile<float> result = kernel.finished(products, at, terms);
  if (kernel.fusion.is_weighted) result *= kernel.row_weights.load({tokens.top});
  kernel.y.store({tokens.top, left}, result);
}

}  // namespace tw::kernels
