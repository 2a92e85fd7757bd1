// The library's matrix products, for ours.py.
#include <tilewright/kernels.h>
#include <tilewright/kernels/matmul.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

const std::array kEntries = {
    entry_for<f16, bf16, float>("matmul",
                                []<class T>(const Call& c, T) {
                                  kernels::matmul(c.stream, c[0].matrix<T>(), c[1].matrix<const T>(),
                                                  c[2].matrix<const T>(), c.config);
                                }),
    Entry("matmul_tf32",
          [](const Call& c) {
            kernels::matmul_tf32(c.stream, c[0].matrix<float>(), c[1].matrix<float>(), c[2].matrix<float>(), c.config);
          }),
    Entry("matmul_fp8",
          [](const Call& c) {
            kernels::matmul_scaled(c.stream, c[0].matrix<bf16>(), c[1].matrix<f8e4m3>(), c[2].matrix<f8e4m3>(),
                                   c[3].vector<float>(), c[4].vector<float>(),
                                   c.number(0) != 0 ? Precision::fast_accumulate : Precision::exact, c.config);
          }),
    Entry("matmul_bias_gelu",
          [](const Call& c) {
            kernels::matmul_bias(c.stream, c[0].matrix<bf16>(), c[1].matrix<bf16>(), c[2].matrix<bf16>(),
                                 c[3].vector<bf16>(), kernels::Activation::gelu_tanh, Precision::exact, c.config);
          }),
    Entry("batched_matmul",
          [](const Call& c) {
            kernels::matmul(c.stream, c[0].view<bf16, 3>(), c[1].view<bf16, 3>(), c[2].view<bf16, 3>(), c.config);
          }),
};

}  // namespace
}  // namespace tw::bench
