#pragma once

#include <tilewright/device.h>
#include <tilewright/tensor_ref.h>

#include <functional>

namespace tw::ladder {

/// Queues `c = a * b` for dense matrices, of which `b` is column-major and the others are row-major.
using Multiply = std::function<void(TensorRef<float, 2> c, TensorRef<const float, 2> a, TensorRef<const float, 2> b)>;

/// cuBLAS's exact SGEMM on a stream of the first GPU. The library is opened now, so that building needs no copy of it.
Multiply open_cublas(const Stream& stream);

}  // namespace tw::ladder
