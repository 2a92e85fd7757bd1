// Attention, for ours.py and decoding.py.
#include <tilewright/kernels/attention.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

const std::array kEntries = {
    entry_for<f16, bf16, float>("attention",
                                []<class T>(const Call& c, T) {
                                  kernels::attention(c.stream, c[0].view<T, 4>(), c[1].view<T, 4>(), c[2].view<T, 4>(),
                                                     c[3].view<T, 4>(), {.causal = c.number(0) != 0}, c.config);
                                }),
    entry_for<f16, bf16, float>("paged_attention",
                                []<class T>(const Call& c, T) {
                                  kernels::paged_attention(
                                      c.stream, c[0].view<T, 3>(), c[1].view<T, 3>(),
                                      {c[2].view<T, 4>(), c[3].view<T, 4>(), c[4].matrix<int32_t>()},
                                      c[5].vector<int32_t>(), {}, c.config);
                                }),
};

}  // namespace
}  // namespace tw::bench
