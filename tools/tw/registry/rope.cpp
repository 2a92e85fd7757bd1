#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

/// With `has_norm` it is a problem of `rotate_heads`, whose table has a row for each token.
template <bool has_norm>
void rotation_problem(Problem& p) {
  const int64_t size = p.size("head_size"), half = size / 2, tokens = p.size("tokens"), heads = p.size("heads");
  const Array in = p.matrix(tokens, heads * size).reshaped({tokens, heads, size});
  const Array out = p.matrix(tokens, heads * size).reshaped({tokens, heads, size});
  const Array table = p.matrix(has_norm ? tokens : p.size("positions"), size, DType::f32);
  const Array extra = has_norm ? p.vector(size) : p.indices(tokens, "positions");
  const int64_t apart = p.choice("pairs") == "halves" ? half : 1;
  if (has_norm)
    p.pass({out, in, table}, {{"pairs", p.choice("pairs")}, {"norm", extra}});
  else
    p.pass({out, in, extra, table, p.choice("pairs")});
  p.expect(out, [=] {
    const std::vector<double> given = extra.initial().values;
    const Table angles = has_norm ? table.initial() : table.initial(Rows(given.begin(), given.end()));
    Table x = in.initial();
    for (size_t first = 0; has_norm && first < x.values.size(); first += size) {
      const auto head = std::span(x.values).subspan(first, size);
      double squares = 0;
      for (const double each : head) squares += each * each;
      for (int64_t i = 0; i < size; ++i) head[i] *= given[i] / std::sqrt(squares / static_cast<double>(size) + 1e-5);
    }
    return tabulate(x.rows, x.cols, [&](int64_t row, int64_t col) {
      const int64_t i = col % size, pair = apart == 1 ? i / 2 : i % half;
      const double other = i / apart % 2 == 0 ? -x(row, col + apart) : x(row, col - apart);
      const double with_cosine = x(row, col) * angles(row, pair), with_sine = other * angles(row, half + pair);
      // The norm rounds three more times.
      return Bounded{with_cosine + with_sine,
                     (has_norm ? 7 : 4) * kF32Error * (std::abs(with_cosine) + std::abs(with_sine))};
    });
  });
}

/// Row `i` is for the position `first + i`.
void expect_angles(Problem& p, const Array& table, double base, double scale, int64_t first) {
  p.expect(table, [=] {
    const int64_t half = table.cols / 2;
    return tabulate(table.rows, table.cols, [&](int64_t row, int64_t col) {
      const double frequency = scale * std::pow(base, -static_cast<double>(col % half) / static_cast<double>(half));
      const double angle = static_cast<double>(first + row) * frequency;
      return Bounded{col < half ? std::cos(angle) : std::sin(angle), 0x1p-48 * (1 + angle)};
    });
  });
}

void table_problem(Problem& p) {
  const Array table = p.matrix(p.size("positions"), p.size("head_size"));
  p.pass({table, p.real("base")});
  expect_angles(p, table, p.real("base"), 1, 0);
}

void angles_problem(Problem& p) {
  constexpr int64_t kFirst = 100000;
  const Array table = p.matrix(p.size("tokens"), p.size("head_size"));
  p.pass({table, p.vector(table.rows, DType::i32, [](int64_t i) { return kFirst + i; })},
         {{"base", p.real("base")}, {"scale", p.real("scale")}});
  expect_angles(p, table, p.real("base"), p.real("scale"), kFirst);
}

}  // namespace

void add_rope(Registry& all) {
  const std::string heads = "tokens=64 heads=8 head_size=128", choices = " dtype=bf16|f16|f32 pairs=halves|adjacent";
  add(all,
      {"rope(out, x, positions, table, pairs='halves')",
       "Turns pairs of [tokens, heads, D] by the angles of their positions.", heads + " positions=256" + choices,
       rotation_problem<false>},
      &kernels::rope);
  add(all,
      {"rotate_heads(out, x, table)", "rope, with a norm of each head before it and a scatter after it, each optional.",
       heads + choices, rotation_problem<true>},
      &kernels::rotate_heads);
  add(all,
      {"rope_table(table, base=10000)", "Fills the table for rope.",
       "positions=256 head_size=128 base=10000.0 dtype=f32", table_problem},
      &kernels::rope_table);
  add(all,
      {"rope_angles(table, positions)", "Fills a table for the given positions, with frequencies that may be scaled.",
       "tokens=64 head_size=128 base=10000.0 scale=0.25 dtype=f32", angles_problem},
      &kernels::rope_angles);
}

}  // namespace tw::cli
