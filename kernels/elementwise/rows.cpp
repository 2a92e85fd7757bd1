// Gathers and scatters of whole rows, of which an embedding is one.
#include <tilewright/kernels/detail/map.h>
#include <tilewright/kernels/model.h>
#include <tilewright/kernels/rows.h>

#include "kernels/common/tiling.h"

namespace tw::kernels {
namespace {

constexpr int kMaxHeldCols = 16384;

enum class Move : uint8_t { embedding, gather, scatter };

template <class Void>
View<Void, 2> own_matrix(const View<Void, 4>& all) {
  return all[program_id(2)][program_id(1)];
}

/// Calls `body(left, pointers, mask)` for each part of the rows of `matrix` that this program's indices name.
template <class Void, class Body>
void for_each_indexed(const View<Void, 2>& matrix, const View<const void, 3>& indices, const RowTile& tile, Move move,
                      const Body& body) {
  auto row = indices.load<int64_t>({program_id(2), program_id(1), tile.top()}, {tile.rows}, -1).as_column();
  auto is_inside = row < matrix.size(0);
  if (move == Move::embedding)
    device_assert(is_inside, "embedding: token {} is outside a table of {}", row, matrix.size(0));
  else
    device_assert(is_inside, "gather_rows or scatter_rows: index {} is outside {} rows", row, matrix.size(0));
  matrix.template visit<f16, bf16, float, f8e4m3, int32_t>([&](const auto& typed) {
    auto first = typed.data() + row * typed.stride(0);
    for_each_part(tile, matrix.size(1), [&](const Index& left) {
      auto col = left + arange(tile.cols);
      body(left, first + col * typed.stride(1), row >= 0 && col < matrix.size(1));
    });
  });
}

void move_kernel(View<void, 4> all_out, View<const void, 4> all_in, View<const void, 3> indices, RowTile tile,
                 Move move) {
  const View<void, 2> out = own_matrix(all_out);
  const View<const void, 2> in = own_matrix(all_in);
  if (move == Move::scatter)
    for_each_indexed(out, indices, tile, move, [&]<class T>(const Index& left, const Ptr<T>& to, const auto& mask) {
      store(to, in.load<T>({tile.top(), left}, tile.shape()), mask);
    });
  else
    for_each_indexed(in, indices, tile, move, [&](const Index& left, const auto& from, const auto& mask) {
      out.store({tile.top(), left}, load(from, mask));
    });
}

void launch_move(const Kernel<decltype(move_kernel)>& kernel, const Stream& stream, const TensorRef<void, 4>& out,
                 const TensorRef<const void, 4>& in, const TensorRef<const void, 3>& indices, Move move,
                 const Config& overrides) {
  const auto [grid, config, tile] = plan_rows(indices.size(2), out.size(3), kMaxHeldCols, overrides);
  launch(kernel, stream, {grid.x, out.size(1), out.size(0)}, config, out, in, unspecialized(indices), tile, move);
}

/// Gives the indices of every matrix.
TensorRef<const void, 3> checked(const char* function, const TensorRef<void, 4>& out,
                                 const TensorRef<const void, 4>& in, const TensorRef<const void, 3>& indices,
                                 int64_t moved_rows) {
  const auto as_float = [](DType type) { return type == DType::i32 || type == DType::f8e4m3 ? DType::f32 : type; };
  expect_floats(function, {{"out", as_float(out.dtype())}, {"in", as_float(in.dtype())}});
  expect_indices(function, "indices", indices.dtype());
  expect_sizes(function, "out", out.sizes(), {in.size(0), in.size(1), out.size(2), in.size(3)});
  expect_sizes(function, "indices", indices.sizes(), {indices.size(0), indices.size(1), moved_rows});
  expect_no_overlap(function, {{"out", out}}, {{"in", in}, {"indices", indices}});
  return broadcast_input(function, "indices", indices, {in.size(0), in.size(1), moved_rows});
}

}  // namespace

void gather_rows(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in,
                 TensorRef<const void, 3> indices, const Config& config) {
  static const Kernel kernel = chained_kernel("gather_rows", move_kernel);
  launch_move(kernel, stream, out, in, checked("gather_rows", out, in, indices, out.size(2)), Move::gather, config);
}

void scatter_rows(const Stream& stream, TensorRef<void, 4> out, TensorRef<const void, 4> in,
                  TensorRef<const void, 3> indices, const Config& config) {
  static const Kernel kernel = chained_kernel("scatter_rows", move_kernel);
  launch_move(kernel, stream, out, in, checked("scatter_rows", out, in, indices, in.size(2)), Move::scatter, config);
}

void embedding(const Stream& stream, Matrix<void> out, Matrix<const void> table, Vector<const int32_t> tokens,
               const Config& config) {
  static const Kernel kernel = chained_kernel("embedding", move_kernel);
  expect_floats("embedding", {{"out", out.dtype()}, {"table", table.dtype()}});
  expect_sizes("embedding", "out", out.sizes(), std::array{tokens.size(0), table.size(1)});
  expect_no_overlap("embedding", {{"out", out}}, {{"table", table}, {"tokens", tokens}});
  launch_move(kernel, stream, detail::with_rank_4<void>(out), detail::with_rank_4<const void>(table),
              Vector<const void>(tokens).as_strided<3>({1, 1, tokens.size(0)}, {0, 0, tokens.stride(0)}),
              Move::embedding, config);
}

}  // namespace tw::kernels
