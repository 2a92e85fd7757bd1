// The CUDA driver as one table of functions, filled at first use.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <string>
#include <string_view>

namespace tw::detail {

// Each function, with the version whose signature we call it by.
#define TW_DRIVER_FUNCTIONS(X)                         \
  X(cuInit, 2000)                                      \
  X(cuGetErrorName, 6000)                              \
  X(cuGetErrorString, 6000)                            \
  X(cuDeviceGet, 2000)                                 \
  X(cuDeviceGetCount, 2000)                            \
  X(cuDeviceGetName, 2000)                             \
  X(cuDeviceGetAttribute, 2000)                        \
  X(cuDevicePrimaryCtxRetain, 7000)                    \
  X(cuCtxGetCurrent, 4000)                             \
  X(cuCtxPushCurrent, 4000)                            \
  X(cuCtxPopCurrent, 4000)                             \
  X(cuCtxGetDevice, 2000)                              \
  X(cuCtxGetId, 12000)                                 \
  X(cuCtxSynchronize, 2000)                            \
  X(cuMemAlloc, 3020)                                  \
  X(cuMemFree, 3020)                                   \
  X(cuMemGetInfo, 3020)                                \
  X(cuMemGetAddressRange, 3020)                        \
  X(cuPointerGetAttribute, 4000)                       \
  X(cuMemHostAlloc, 2020)                              \
  X(cuMemFreeHost, 2000)                               \
  X(cuMemcpyAsync, 4000)                               \
  X(cuMemsetD8Async, 3020)                             \
  X(cuStreamCreate, 2000)                              \
  X(cuStreamDestroy, 4000)                             \
  X(cuStreamGetCtx, 9020)                              \
  X(cuStreamIsCapturing, 10000)                        \
  X(cuStreamGetCaptureInfo, 11030)                     \
  X(cuStreamBeginCapture, 10010)                       \
  X(cuStreamEndCapture, 10000)                         \
  X(cuGraphInstantiateWithFlags, 11040)                \
  X(cuGraphLaunch, 10000)                              \
  X(cuGraphDestroy, 10000)                             \
  X(cuGraphExecDestroy, 10000)                         \
  X(cuUserObjectCreate, 11030)                         \
  X(cuGraphRetainUserObject, 11030)                    \
  X(cuStreamSynchronize, 2000)                         \
  X(cuStreamWaitEvent, 3020)                           \
  X(cuThreadExchangeStreamCaptureMode, 10010)          \
  X(cuEventCreate, 2000)                               \
  X(cuEventDestroy, 4000)                              \
  X(cuEventRecord, 2000)                               \
  X(cuEventQuery, 2000)                                \
  X(cuEventSynchronize, 2000)                          \
  X(cuEventElapsedTime, 2000)                          \
  X(cuLinkCreate, 6050)                                \
  X(cuLinkAddData, 6050)                               \
  X(cuLinkComplete, 5050)                              \
  X(cuLinkDestroy, 5050)                               \
  X(cuModuleLoadData, 2000)                            \
  X(cuModuleLoadDataEx, 2010)                          \
  X(cuModuleUnload, 2000)                              \
  X(cuModuleGetFunction, 2000)                         \
  X(cuFuncGetAttribute, 2020)                          \
  X(cuFuncSetAttribute, 9000)                          \
  X(cuOccupancyMaxActiveBlocksPerMultiprocessor, 6050) \
  X(cuOccupancyMaxActiveClusters, 11070)               \
  X(cuTensorMapEncodeTiled, 12000)                     \
  X(cuLaunchHostFunc, 10000)                           \
  X(cuLaunchKernel, 4000)                              \
  X(cuLaunchKernelEx, 11060)

struct Driver {
#define TW_DECLARE(name, version) PFN_##name##_v##version name = nullptr;
  TW_DRIVER_FUNCTIONS(TW_DECLARE)
#undef TW_DECLARE
  /// Null before CUDA 12.4.
  CUresult (*cuFuncGetParamInfo)(CUfunction, size_t, size_t*, size_t*) = nullptr;

  /// 12040 for CUDA 12.4.
  int version = 0;
  /// The library's real path, whose name ends in the driver's release.
  std::string path;
};

/// Opens and starts the driver at the first call. Throws DeviceError, saying what is needed.
const Driver& driver();

/// "12.4" for 12040.
std::string cuda_version_name(int version);

/// The newest PTX that a driver for this CUDA reads: 84 for 12040.
int ptx_version_of(int cuda_version);
/// The oldest CUDA whose driver reads this PTX.
int cuda_version_for(int ptx_version);

/// Whether the error is a kernel's fault, after which every call in its context fails.
bool is_sticky(CUresult result);

/// "CALL failed for SUBJECT: the driver's words", then the cure on a line of its own.
std::string describe_failure(const Driver& cuda, CUresult result, std::string_view call, std::string_view subject);

}  // namespace tw::detail
