// The steps of a model, sampling and training, for model_kernels.py.
#include <tilewright/kernels/model.h>
#include <tilewright/kernels/sampling.h>
#include <tilewright/kernels/training.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

using namespace kernels;

constexpr float kEpsilon = 1e-5F;

const std::array kEntries = {
    entry_for<bf16, float>("rms_norm",
                           []<class T>(const Call& c, T) {
                             rms_norm(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c[2].vector<T>(), kEpsilon,
                                      c.config);
                           }),
    entry_for<bf16, float>("add_rms_norm",
                           []<class T>(const Call& c, T) {
                             add_rms_norm(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c[2].matrix<T>(),
                                          c[3].vector<T>(), kEpsilon, c.config);
                           }),
    entry_for<bf16, float>("rope",
                           []<class T>(const Call& c, T) {
                             rope(c.stream, c[0].view<T, 3>(), c[1].view<T, 3>(), c[2].vector<int32_t>(),
                                  c[3].matrix<float>(), c.number(0) != 0 ? RopePairs::adjacent : RopePairs::halves,
                                  c.config);
                           }),
    entry_for<bf16, float>("swiglu",
                           []<class T>(const Call& c, T) {
                             swiglu(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c[2].matrix<T>(), c.config);
                           }),
    entry_for<bf16, float>("gelu",
                           []<class T>(const Call& c, T) {
                             gelu(c.stream, c[0].matrix<T>(), c[1].matrix<T>(),
                                  c.number(0) != 0 ? GeluForm::tanh : GeluForm::erf, c.config);
                           }),
    entry_for<bf16, float>("embedding",
                           []<class T>(const Call& c, T) {
                             embedding(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c[2].vector<int32_t>(), c.config);
                           }),
    entry_for<f8e4m3>(
        "quantize_fp8",
        []<class T>(const Call& c, T) {
          if (c[1].is_given())
            return quantize_fp8_rows(c.stream, c[0].matrix<T>(), c[1].vector<float>(), c[2].matrix<bf16>(), c.config);
          quantize_fp8(c.stream, c[0].matrix<T>(), c[2].matrix<bf16>(), static_cast<float>(c.number(0)), c.config);
        }),
    entry_for<int32_t>("sample",
                       []<class T>(const Call& c, T) {
                         const Sampling sampling{static_cast<float>(c.number(0)), static_cast<int64_t>(c.number(1)),
                                                 static_cast<float>(c.number(2))};
                         c[1].with_type<bf16, float>([&]<class Logit>(Logit) {
                           sample(c.stream, c[0].vector<T>(), c[1].matrix<Logit>(), c[2].vector<T>(), sampling,
                                  c.config);
                         });
                       }),
    entry_for<bf16, float>("rms_norm_backward",
                           []<class T>(const Call& c, T) {
                             rms_norm_backward(c.stream, c[0].matrix<T>(), c[1].vector<float>(), c[2].matrix<T>(),
                                               c[3].matrix<T>(), c[4].vector<T>(), kEpsilon, c.config);
                           }),
    entry_for<bf16, float>("layer_norm_backward",
                           []<class T>(const Call& c, T) {
                             layer_norm_backward(c.stream, c[0].matrix<T>(), c[1].vector<float>(), c[2].vector<float>(),
                                                 c[3].matrix<T>(), c[4].matrix<T>(), c[5].vector<T>(), kEpsilon,
                                                 c.config);
                           }),
    entry_for<bf16, float>("cross_entropy",
                           []<class T>(const Call& c, T) {
                             cross_entropy(c.stream, c[1].vector<float>(), c[0].matrix<T>(), c[2].matrix<T>(),
                                           c[3].vector<int32_t>(), 1, c.config);
                           }),
    entry_for<bf16, float>("adamw",
                           []<class T>(const Call& c, T) {
                             adamw(c.stream, c[0].vector<T>(), c[1].vector<float>(), c[2].vector<float>(),
                                   c[3].vector<T>(), {.step = 1}, c.config);
                           }),
};

}  // namespace
}  // namespace tw::bench
