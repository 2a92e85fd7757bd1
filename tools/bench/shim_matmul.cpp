// The library's matrix products, for ours.py.
#include <tilewright/kernels.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

const std::array kEntries = {
    entry_for<f16, bf16, float>("matmul",
                                []<class T>(const Call& c, T) {
                                  kernels::matmul(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c[2].matrix<T>(),
                                                  c.config);
                                }),
    entry_for<float>("matmul_tf32",
                     []<class T>(const Call& c, T) {
                       kernels::matmul_tf32(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c[2].matrix<T>(), c.config);
                     }),
};

}  // namespace
}  // namespace tw::bench
