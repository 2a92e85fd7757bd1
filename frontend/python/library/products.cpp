#include <tilewright/kernels/matmul.h>

#include "add.h"

namespace tw::detail::python {
namespace {

using namespace kernels;

template <class C, class A, int N>
void product(const Stream& stream, TensorRef<C, N> c, TensorRef<const A, N> a, TensorRef<const A, N> b,
             Precision precision, const kernels::Config& config) {
  matmul(stream, c, a, b, precision, config);
}

}  // namespace

void add_products(Library& all) {
  // clang-format off
  add(all, "matmul(c, a, b, precision='exact')", "c = a @ b, for matrices or batches of them.", TW_FLOATS(&product<T, T, 2>), TW_FLOATS(&product<T, T, 3>), &product<std::int32_t, std::int8_t, 2>);
  add(all, "matmul_bias(c, a, b, bias, activation='none', precision='exact')", "c = activation(a @ b + bias).", TW_FLOATS(&matmul_bias<T, const T, const T, 2, const T>));
  add(all, "matmul_add(c, a, b, addend, precision='exact')", "c = a @ b + addend, which may be c.", TW_FLOATS(&matmul_add<T, const T, const T, 2, const T>));
  add(all, "matmul_gated(c, a, gate, up, activation='silu', precision='exact')", "c = activation(a @ gate) * (a @ up).", TW_FLOATS(&matmul_gated<T, const T, const T, 2>));
  add(all, "matmul_scaled(c, a, b, a_scales, b_scales, precision='exact')", "a @ b of e4m3 or int8, times a scale for each row and column.", TW_FLOATS(&matmul_scaled<T, const f8e4m3, const f8e4m3, 2>), TW_FLOATS(&matmul_scaled<T, const std::int8_t, const std::int8_t, 2>));
  // clang-format on
}

}  // namespace tw::detail::python
