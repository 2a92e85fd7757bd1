// Tilewright inside a CUDA program: it launches on the program's own stream, with its own pointers.
//   nvcc cuda_stream.cu $(pkg-config --cflags --libs build/tilewright.pc)
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <tilewright/tilewright.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

// y = a * x + y. As a tw::Scalar, `a` arrives at run time, so a new value causes no compile.
void axpy(tw::Ptr<tw::f16> y, tw::Ptr<const tw::f16> x, tw::Scalar<float> a, tw::Index n, int tile) {
  auto i = tw::program_id(0) * tile + tw::arange(tile);
  auto sum = a * tw::load(x + i, i < n) + tw::load(y + i, i < n);
  tw::store(y + i, tw::cast<tw::f16>(sum), i < n);
}

__global__ void fill(half* data, float value, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) data[i] = __float2half(value);
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

int main() {
  const int n = 100000, tile = 1024;
  cudaStream_t stream;
  half *x, *y;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&x, n * sizeof(half)));
  check(cudaMalloc(&y, n * sizeof(half)));
  fill<<<tw::ceil_div(n, 256), 256, 0, stream>>>(x, 2, n);
  fill<<<tw::ceil_div(n, 256), 256, 0, stream>>>(y, 1, n);

  tw::Kernel kernel("axpy", axpy);
  for (float a : {0.5f, 3.0f}) kernel.launch(stream, {tw::ceil_div(n, tile)}, y, x, a, n, tile);

  std::vector<half> result(n);
  check(cudaMemcpyAsync(result.data(), y, n * sizeof(half), cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  int wrong = 0;
  for (half value : result) wrong += __half2float(value) != 8;
  std::printf("%d of %d elements wrong\n", wrong, n);
  return wrong != 0;
}
