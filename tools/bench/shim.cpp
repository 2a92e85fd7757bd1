// The kernel library behind one C function, for ours.py.
#include <tilewright/kernels.h>

#include <string>

namespace {

/// As `_Tensor` in ours.py. A vector uses only the first size and stride.
struct Tensor {
  void* data;
  std::array<int64_t, 2> sizes, strides;

  template <class T>
  tw::kernels::Vector<T> vector() const {
    return {static_cast<T*>(data), {sizes[0]}, {strides[0]}};
  }
  template <class T>
  tw::kernels::Matrix<T> matrix() const {
    return {static_cast<T*>(data), sizes, strides};
  }
};

template <class T>
void run(std::string_view name, const tw::Stream& stream, const Tensor* t, const tw::kernels::Config& config) {
  namespace kernels = tw::kernels;
  if (name == "copy") return kernels::copy(stream, t[0].vector<T>(), t[1].vector<T>(), config);
  if (name == "relu_add")
    return kernels::relu_add(stream, t[0].vector<T>(), t[1].vector<T>(), t[2].vector<T>(), config);
  if (name == "transpose") return kernels::transpose(stream, t[0].matrix<T>(), t[1].matrix<T>(), config);
  if (name == "softmax") return kernels::softmax(stream, t[0].matrix<T>(), t[1].matrix<T>(), config);
  if (name == "cumsum") return kernels::cumsum(stream, t[0].matrix<T>(), t[1].matrix<T>(), config);
  if (name == "layer_norm")
    return kernels::layer_norm(stream, t[0].matrix<T>(), t[1].matrix<T>(), t[2].vector<T>(), t[3].vector<T>(), 1e-5F,
                               config);
  if (name == "masked_mean")
    return kernels::masked_mean(stream, t[0].vector<T>(), t[1].matrix<T>(), t[2].matrix<bool>(), config);
  if (name == "matmul") return kernels::matmul(stream, t[0].matrix<T>(), t[1].matrix<T>(), t[2].matrix<T>(), config);
  if (name == "matmul_tf32" && std::is_same_v<T, float>)
    return kernels::matmul_tf32(stream, t[0].matrix<float>(), t[1].matrix<float>(), t[2].matrix<float>(), config);
  throw tw::LaunchError("the library has no " + std::string(name) + " of " + tw::name_of(tw::dtype_of<T>));
}

}  // namespace

/// The first tensor is the output. Returns null, or an error's text, which lasts until the thread's next call.
extern "C" TW_API const char* tw_bench_launch(const char* kernel, const char* dtype, CUstream_st* stream,
                                              const Tensor* tensors, const tw::kernels::Config* config) {
  thread_local std::string error;
  try {
    const std::string type = dtype;
    if (type == "torch.float32")
      run<float>(kernel, stream, tensors, *config);
    else if (type == "torch.bfloat16")
      run<tw::bf16>(kernel, stream, tensors, *config);
    else if (type == "torch.float16")
      run<tw::f16>(kernel, stream, tensors, *config);
    else
      throw tw::LaunchError("the library has no " + std::string(kernel) + " of " + type);
    return nullptr;
  } catch (const std::exception& failure) {
    error = failure.what();
    return error.c_str();
  }
}
