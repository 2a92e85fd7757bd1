#include "tools/tw/registry/add.h"

namespace tw::cli {
namespace {

void softmax_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.rows, x.cols);
  p.pass({out, x});
  p.expect(out, [=] { return reference::softmax(x.initial()); });
}

void masked_mean_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), keep = p.matrix(x.rows, x.cols, DType::boolean);
  const Array out = p.vector(x.rows);
  p.pass({out, x, keep});
  p.expect(out, [=] { return reference::masked_mean(x.initial(), keep.initial()); });
}

void cumsum_problem(Problem& p) {
  const Array x = p.matrix(p.size("rows"), p.size("cols")), out = p.matrix(x.rows, x.cols);
  p.pass({out, x});
  p.expect(out, [=] { return reference::cumsum(x.initial()); });
}

Expected losses_of(const Table& logits, const Table& targets) {
  const Table probabilities = reference::softmax(logits).exact;
  return tabulate(1, logits.rows, [&](int64_t, int64_t row) {
    const double loss = -std::log(probabilities(row, static_cast<int64_t>(targets(0, row))));
    return Bounded{loss, sum_error(logits.cols) + 4 * kF32Error * loss};
  });
}

void cross_entropy_problem(Problem& p) {
  const Array logits = p.matrix(p.size("rows"), p.size("cols")), targets = p.indices(logits.rows, "cols");
  const Array losses = p.vector(logits.rows, DType::f32);
  p.pass({losses, logits, targets});
  p.expect(losses, [=] { return losses_of(logits.initial(), targets.initial()); });
}

void cross_entropy_with_gradient_problem(Problem& p) {
  const Array logits = p.matrix(p.size("rows"), p.size("cols")), targets = p.indices(logits.rows, "cols");
  const Array losses = p.vector(logits.rows, DType::f32), d_logits = p.matrix(logits.rows, logits.cols);
  p.pass({losses, d_logits, logits, targets, 1.0});
  p.expect(losses, [=] { return losses_of(logits.initial(), targets.initial()); });
  p.expect(d_logits, [=] {
    Expected gradient = reference::softmax(logits.initial());
    const Table wanted = targets.initial();
    for (int64_t row = 0; row < logits.rows; ++row) gradient.exact(row, static_cast<int64_t>(wanted(0, row))) -= 1;
    return gradient;
  });
}

}  // namespace

void add_reductions(Registry& all) {
  const std::string settings = "rows=64 cols=1024 dtype=f32|f16|bf16";
  add(all, {"softmax(out, x)", "The softmax of each row.", settings, softmax_problem}, TW_EACH(softmax, Matrix<T>));
  add(all,
      {"masked_mean(out, x, keep)", "Each row's mean over the elements that are kept.", settings, masked_mean_problem},
      TW_EACH(masked_mean, Vector<T>));
  add(all, {"cumsum(out, x)", "Inclusive sums along each row.", settings, cumsum_problem}, TW_EACH(cumsum, Matrix<T>));
  add(all,
      {"cross_entropy(losses, logits, targets)", "Each row's loss, or 0 if its target is negative.", settings,
       cross_entropy_problem},
      TW_EACH(cross_entropy, Vector<float>, Matrix<const T>));
  add(all,
      {"cross_entropy_with_gradient(losses, d_logits, logits, targets, gradient_scale=1)",
       "cross_entropy, and the gradient of gradient_scale * sum(losses).", settings,
       cross_entropy_with_gradient_problem},
      TW_EACH(cross_entropy, Vector<float>, Matrix<T>));
}

}  // namespace tw::cli
