// The kernels that move, sum, sort or mask whole rows.
#include <numeric>

#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

Array as_batch(const Array& matrix) { return matrix.reshaped({1, 1, matrix.rows, matrix.cols}); }

/// The rows in reverse, by either kernel.
void reversal_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.rows, x.cols);
  const Array indices = p.vector(x.rows, p.choice("index") == "i32" ? DType::i32 : DType::i64,
                                 [rows = x.rows](int64_t i) { return rows - 1 - i; });
  p.pass({as_batch(out), as_batch(x), indices.reshaped({1, 1, x.rows})});
  p.expect(out, [=] {
    Rows reversed = rows_from(0, x.rows);
    std::ranges::reverse(reversed);
    return reference::copy(x.initial(reversed));
  });
}

void sum_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.vector(x.rows);
  p.pass({out, x});
  p.expect(out, [=] {
    const Table terms = x.initial();
    return tabulate(1, x.rows, [&](int64_t, int64_t row) {
      Bounded sum{0};
      for (int64_t col = 0; col < x.cols; ++col) {
        sum.exact += terms(row, col);
        sum.slack += sum_error(x.cols) * std::abs(terms(row, col));
      }
      return sum;
    });
  });
}

void argsort_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.rows, x.cols, DType::i32);
  const bool is_descending = p.choice("order") == "descending";
  p.pass({out, x, is_descending});
  p.expect(out, [=] {
    const Table keys = x.initial();
    Expected order{{x.rows, x.cols}};
    for (int64_t row = 0; row < x.rows; ++row) {
      const auto own = std::span(order.exact.values).subspan(row * x.cols, x.cols);
      std::iota(own.begin(), own.end(), 0);
      std::ranges::sort(own, {}, [&](double col) {
        return std::pair((is_descending ? -1 : 1) * keys(row, static_cast<int64_t>(col)), col);
      });
    }
    return order;
  });
}

/// A causal mask, after a first row that sees a third of the columns.
Array causal_mask(Problem& p, int64_t rows, int64_t cols) {
  return p.matrix(rows, cols, p.dtype(),
                  [cols](int64_t i) { return i % cols <= i / cols + cols / 3 ? 0.0 : -double{INFINITY}; });
}

void masked_softmax_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.rows, x.cols);
  const Array bias = p.matrix(x.rows, x.cols);
  p.pass({as_batch(out), as_batch(x)}, {{"scale", 0.5}, {"mask", as_batch(bias)}});
  p.expect(out, [=] {
    Table scores = bias.initial();
    for (size_t i = 0; const double term : x.initial().values)
      scores.values[i] = round_to(DType::f32, scores.values[i] + term / 2), ++i;
    return reference::softmax(scores);
  });
}

void summary_problem(Problem& p) {
  constexpr int kQueries = kernels::kMaskSummaryQueries;
  const Array mask = causal_mask(p, p.size("rows"), p.size("cols", 1));
  const Array summary = p.matrix(ceil_div(mask.rows, kQueries), 4, DType::i32, [](int64_t) { return -1; });
  p.pass({summary.reshaped({1, summary.rows, 4}), as_batch(mask)});
  p.expect(summary, [=] {
    return tabulate(summary.rows, 4, [&](int64_t block, int64_t field) {
      const int64_t query = field == 1 ? std::min((block + 1) * kQueries, mask.rows) - 1 : block * kQueries;
      return Bounded{static_cast<double>(field % 2 == 0 ? 0 : std::min(query + mask.cols / 3 + 1, mask.cols))};
    });
  });
}

}  // namespace

void add_rows(Registry& all) {
  const std::string settings = "rows=64 cols=1024 dtype=f32|f16|bf16";
  add(all,
      {"gather_rows(out, x, indices)", "out[a, b, i] = x[a, b, indices[a, b, i]].", settings + " index=i32|i64",
       reversal_problem},
      &kernels::gather_rows);
  add(all,
      {"scatter_rows(out, x, indices)", "out[a, b, indices[a, b, i]] = x[a, b, i].", settings + " index=i32|i64",
       reversal_problem},
      &kernels::scatter_rows);
  add(all, {"sum_rows(out, x)", "The sum of each row.", settings, sum_problem}, &kernels::sum_rows);
  add(all,
      {"argsort_rows(out, x, is_descending=False)", "The columns of each row, in the order of their elements.",
       "rows=64 cols=128 dtype=f32|f16|bf16 order=descending|ascending", argsort_problem},
      &kernels::argsort_rows);
  add(all,
      {"masked_softmax(out, x)", "softmax(x * scale + mask) for each row of [batch, heads, rows, columns].", settings,
       masked_softmax_problem},
      &kernels::masked_softmax);
  add(all,
      {"summarize_mask(summary, mask)", "Finds the keys that attention can skip, for each 32 queries.", settings,
       summary_problem},
      &kernels::summarize_mask);
}

}  // namespace tw::cli
