// The library's elementwise kernels and those that work by rows, for ours.py.
#include <tilewright/kernels.h>

#include "tools/bench/shim.h"

namespace tw::bench {
namespace {

template <class Body>
Entry of_floats(const char* name, Body body) noexcept {
  return entry_for<f16, bf16, float>(name, body);
}

const std::array kEntries = {
    of_floats("copy",
              []<class T>(const Call& c, T) { kernels::copy(c.stream, c[0].vector<T>(), c[1].vector<T>(), c.config); }),
    of_floats("relu_add",
              []<class T>(const Call& c, T) {
                kernels::relu_add(c.stream, c[0].vector<T>(), c[1].vector<T>(), c[2].vector<T>(), c.config);
              }),
    of_floats(
        "transpose",
        []<class T>(const Call& c, T) { kernels::transpose(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c.config); }),
    of_floats("softmax", []<class T>(const Call& c,
                                     T) { kernels::softmax(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c.config); }),
    of_floats("cumsum", []<class T>(const Call& c,
                                    T) { kernels::cumsum(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c.config); }),
    of_floats("layer_norm",
              []<class T>(const Call& c, T) {
                kernels::layer_norm(c.stream, c[0].matrix<T>(), c[1].matrix<T>(), c[2].vector<T>(), c[3].vector<T>(),
                                    1e-5F, c.config);
              }),
    of_floats("masked_mean",
              []<class T>(const Call& c, T) {
                kernels::masked_mean(c.stream, c[0].vector<T>(), c[1].matrix<T>(), c[2].matrix<bool>(), c.config);
              }),
};

}  // namespace
}  // namespace tw::bench
