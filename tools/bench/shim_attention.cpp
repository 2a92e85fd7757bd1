// Attention, for ours.py and inference.py.
#include <tilewright/kernels/attention.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

template <class T>
kernels::PagedCache<T> cache_at(const Call& c, size_t first) {
  return {c[first].view<T, 4>(), c[first + 1].view<T, 4>(), c[first + 2].matrix<int32_t>()};
}

const std::array kEntries = {
    entry_for<f16, bf16, float>("attention",
                                []<class T>(const Call& c, T) {
                                  kernels::attention(c.stream, c[0].view<T, 4>(), c[1].view<T, 4>(), c[2].view<T, 4>(),
                                                     c[3].view<T, 4>(), {.causal = c.number(0) != 0}, c.config);
                                }),
    entry_for<f16, bf16, float>("paged_attention",
                                []<class T>(const Call& c, T) {
                                  kernels::paged_attention(c.stream, c[0].view<T, 3>(), c[1].view<T, 3>(),
                                                           cache_at<T>(c, 2), c[5].vector<int32_t>(), {}, c.config);
                                }),
    entry_for<f16, bf16, float>("write_cache",
                                []<class T>(const Call& c, T) {
                                  kernels::write_cache(c.stream, cache_at<T>(c, 0), c[3].view<T, 3>(),
                                                       c[4].view<T, 3>(), c[5].vector<int32_t>(),
                                                       c[6].vector<int32_t>(), c.config);
                                }),
};

}  // namespace
}  // namespace tw::bench
