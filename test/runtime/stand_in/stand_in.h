// The controls of the stand-in for libcuda.so.1. It has three GPUs, of compute capability 9.0, 8.6 and 7.5, and runs
// their kernels on the simulator. Like the driver, it refuses a call in the wrong context, and lets an unsafe call
// invalidate a graph capture. It reads STAND_IN_VERSION, STAND_IN_INIT_ERROR (a CUresult), STAND_IN_MISSING (a
// function), STAND_IN_GPUS (up to three capabilities, as "75 89"), STAND_IN_FREE_WAITS (0 or 1) and STAND_IN_DELAY.
#pragma once

#include <cuda.h>
#include <tilewright/detail/export.h>

#include <string>
#include <string_view>

namespace stand_in {

/// Its machine code is this, followed by the PTX.
inline constexpr std::string_view kMachineCode = "machine code\n";

/// Makes the next call of a function fail.
TW_API void fail_next(const std::string& function, CUresult result);
TW_API int calls(const std::string& function);
/// Allocations, modules, streams and events.
TW_API int live_objects();
/// Makes the next kernel that is loaded take every register, and spill.
TW_API void spill_next(int bytes);
/// Makes launches return at once, without running or allocating.
TW_API void skip_launches(bool skip);
/// Makes launches run only once something waits for them.
TW_API void delay_launches(bool delay);
TW_API void synchronize(CUstream stream);

TW_API CUcontext primary_context(int device);
TW_API CUcontext create_context(int device);
/// As cudaDeviceReset: the handle stays, and names a new context.
TW_API void reset_context(CUcontext context);
TW_API CUcontext current_context();
TW_API void set_current_context(CUcontext context);
TW_API CUstream create_stream(CUcontext context);
TW_API void destroy_stream(CUstream stream);

/// Destroys the stream's last graph.
TW_API void begin_capture(CUstream stream);
/// False if the capture was invalidated.
TW_API bool end_capture(CUstream stream);
/// Runs what the stream captured. False if its code has been unloaded.
TW_API bool replay(CUstream stream);

}  // namespace stand_in
