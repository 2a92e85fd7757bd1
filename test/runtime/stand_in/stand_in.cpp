#include "test/runtime/stand_in/stand_in.h"

#include <tilewright/error.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <iterator>
#include <list>
#include <map>
#include <mutex>
#include <set>
#include <sstream>
#include <string_view>
#include <utility>

#include "runtime/sim/simulator.h"
#include "runtime/sim/tensor_map.h"

struct CUctx_st {
  int device = 0;
  unsigned long long id = 0;
  CUresult fault = CUDA_SUCCESS;
};
struct CUuserObject_st {
  std::unique_ptr<void, CUhostFn> held;
};
struct CUgraph_st {
  cuuint64_t capture = 0;
  std::vector<std::shared_ptr<CUuserObject_st>> objects;
  /// Only in a graph that cuStreamEndCapture gave.
  std::vector<std::function<bool()>> launches;
};
struct CUgraphExec_st {
  std::vector<std::function<bool()>> launches;
  std::vector<std::shared_ptr<CUuserObject_st>> objects;
};
struct CUstream_st {
  CUcontext context;
  bool capturing = false, spoiled = false;
  std::vector<std::function<bool()>> graph;
  CUgraph_st handle;
};
struct CUfunc_st {
  CUcontext context;
  tw::sim::Module module;
  std::string entry;
  unsigned max_shared = 48 << 10;
  bool allows_large_clusters = false;
  /// Negative until it is asked for.
  int spill_bytes = -1;
};
struct CUmod_st {
  std::shared_ptr<CUfunc_st> function;
};
struct CUlinkState_st {
  std::string code;
};
struct CUevent_st {
  std::chrono::steady_clock::time_point time;
  CUstream stream = nullptr;
  /// How much work had been queued, on all streams, when it was recorded.
  uint64_t after = 0;
};

namespace {

using stand_in::kMachineCode;

std::vector<int> capabilities() {
  const char* chosen = std::getenv("STAND_IN_GPUS");
  std::istringstream words(chosen ? chosen : "90 86 75");
  return {std::istream_iterator<int>(words), {}};
}

struct Work {
  CUstream stream;
  uint64_t number;
  std::function<void()> run;
};

struct State {
  std::recursive_mutex mutex;
  std::map<std::string, int, std::less<>> calls;
  std::map<std::string, CUresult, std::less<>> failures;
  std::map<CUdeviceptr, size_t> allocations;
  std::map<CUfunction, std::weak_ptr<CUfunc_st>> functions;
  std::set<CUstream> captures;
  std::array<CUctx_st, 3> primary = {{{0, 1}, {1, 2}, {2, 3}}};
  std::vector<std::unique_ptr<CUctx_st>> contexts;
  std::vector<std::unique_ptr<CUstream_st>> streams;
  unsigned long long last_id = 3;
  int objects = 0;
  int next_spill_bytes = 0;
  bool skip_launches = false, delay_launches = std::getenv("STAND_IN_DELAY") != nullptr;
  std::list<Work> queued;
  uint64_t queued_count = 0;
  pid_t process = 0;
};
State& state = *new State;

struct ContextStack {
  std::array<CUcontext, 8> contexts{};
  int top = 0;
  CUcontext& current() { return contexts.at(top); }
};
thread_local ContextStack stack;
thread_local CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

int setting(const char* name, int otherwise) { return std::getenv(name) ? std::atoi(std::getenv(name)) : otherwise; }

void enqueue(CUstream stream, std::function<void()> run) {
  state.queued.push_back({stream, ++state.queued_count, std::move(run)});
}

template <class Predicate>
void finish_if(Predicate is_due) {
  for (auto work = state.queued.begin(); work != state.queued.end();) {
    if (is_due(*work)) {
      work->run();
      work = state.queued.erase(work);
    } else {
      ++work;
    }
  }
}

void finish_all() {
  finish_if([](const Work&) { return true; });
}
void finish(CUstream stream) {
  finish_if([&](const Work& work) { return work.stream == stream; });
}
auto comes_before(CUevent event) {
  return [=](const Work& work) { return work.stream == event->stream && work.number <= event->after; };
}

enum Needs { kNothing, kDriver, kContext, kNoCapture };

/// Counts a call, and gives the reason why it must fail, if there is one.
CUresult enter(std::string_view name, Needs needs) {
  auto count = state.calls.find(name);
  ++(count == state.calls.end() ? state.calls[std::string(name)] : count->second);
  if (const auto planned = state.failures.find(name); planned != state.failures.end())
    return state.failures.extract(planned).mapped();
  if (needs >= kDriver && state.process != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  if (needs >= kContext && !stack.current()) return CUDA_ERROR_INVALID_CONTEXT;
  if (needs == kNoCapture && capture_mode != CU_STREAM_CAPTURE_MODE_RELAXED && !state.captures.empty()) {
    for (CUstream stream : state.captures) stream->spoiled = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return needs >= kContext ? stack.current()->fault : CUDA_SUCCESS;
}

CUresult allocate(void* address, size_t bytes) {
  void* data = bytes > size_t{1} << 32 ? nullptr : std::aligned_alloc(256, (bytes + 511) / 256 * 256);
  if (!data) return CUDA_ERROR_OUT_OF_MEMORY;
  std::memset(data, 0xab, std::min<size_t>(bytes, 1 << 16));
  state.allocations[reinterpret_cast<CUdeviceptr>(data)] = bytes;
  std::memcpy(address, static_cast<void*>(&data), sizeof data);
  return CUDA_SUCCESS;
}

void release(CUdeviceptr address) {
  state.allocations.erase(address);
  std::free(reinterpret_cast<void*>(address));
}

CUresult launch(CUfunction function, tw::sim::Launch shape, CUstream stream, void** arguments) {
  if (function->context != stack.current() || (stream && stream->context != function->context))
    return CUDA_ERROR_INVALID_HANDLE;
  if (shape.dynamic_shared_bytes > function->max_shared) return CUDA_ERROR_INVALID_VALUE;
  if (shape.cluster[0] > 8 && !function->allows_large_clusters) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
  if (state.skip_launches) return CUDA_SUCCESS;
  const tw::sim::Entry& entry = function->module.entry(function->entry);
  std::vector<std::byte> block(entry.parameter_bytes);
  for (const auto& [offset, bytes] : entry.parameters) std::memcpy(&block[offset], *arguments++, bytes);

  auto run = [weak = state.functions.at(function), shape, block]() mutable {
    const auto code = weak.lock();
    if (!code) return false;
    std::vector<tw::sim::Allocation> allocations;
    for (const auto& [base, bytes] : state.allocations) allocations.push_back({reinterpret_cast<void*>(base), bytes});
    if (shape.grid_workspace) allocations.push_back({shape.grid_workspace, tw::sim::kGridWorkspaceBytes});
    shape.parameters = block;
    shape.allocations = allocations;
    try {
      code->module.launch(code->entry, shape);
    } catch (const tw::Error&) {
      code->context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
    }
    return true;
  };
  if (stream && stream->capturing)
    stream->graph.emplace_back(run);
  else if (state.delay_launches)
    enqueue(stream, run);
  else
    run();
  return CUDA_SUCCESS;
}

int device_attribute(CUdevice_attribute which, int device) {
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return capabilities().at(device) / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return capabilities().at(device) % 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return (capabilities().at(device) == 90 ? 227 : 99) << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return 2048;
    default:
      return 128;
  }
}

using Table = std::map<std::string, void*>;

/// Adds a function that does `Body` after the checks of `enter`. A body that gives nothing succeeds.
template <Needs needs, class Body, class Result, class... Arguments>
void add(Table& table, const char* name, Result (Body::*)(Arguments...) const) {
  static const char* const own_name = name;
  table[name] = reinterpret_cast<void*>(+[](Arguments... arguments) {
    const std::lock_guard lock(state.mutex);
    if (const CUresult refused = enter(own_name, needs)) return refused;
    if constexpr (std::is_void_v<Result>)
      return Body()(arguments...), CUDA_SUCCESS;
    else
      return Body()(arguments...);
  });
}

template <Needs needs, class Body>
void add(Table& table, const char* name, Body) {
  add<needs>(table, name, &Body::operator());
}

void add_devices(Table& t) {
  add<kNothing>(t, "cuInit", [](unsigned) {
    state.process = getpid();
    return static_cast<CUresult>(setting("STAND_IN_INIT_ERROR", 0));
  });
  add<kNothing>(t, "cuGetErrorName", [](CUresult, const char**) { return CUDA_ERROR_INVALID_VALUE; });
  add<kNothing>(t, "cuGetErrorString", [](CUresult, const char** text) { *text = "stand-in error"; });
  add<kDriver>(t, "cuDeviceGetCount", [](int* count) { *count = static_cast<int>(capabilities().size()); });
  add<kDriver>(t, "cuDeviceGet", [](CUdevice* device, int ordinal) { *device = ordinal; });
  add<kDriver>(t, "cuDeviceGetName",
               [](char* name, int size, CUdevice device) { std::snprintf(name, size, "Stand-in %d", device); });
  add<kDriver>(t, "cuDeviceGetAttribute",
               [](int* value, CUdevice_attribute which, CUdevice device) { *value = device_attribute(which, device); });
  add<kDriver>(t, "cuDevicePrimaryCtxRetain",
               [](CUcontext* context, CUdevice device) { *context = &state.primary.at(device); });
  add<kDriver>(t, "cuCtxGetCurrent", [](CUcontext* context) { *context = stack.current(); });
  add<kDriver>(t, "cuCtxPushCurrent", [](CUcontext context) { stack.contexts.at(++stack.top) = context; });
  add<kDriver>(t, "cuCtxPopCurrent", [](CUcontext* context) { *context = stack.contexts.at(stack.top--); });
  add<kDriver>(t, "cuCtxGetId", [](CUcontext context, unsigned long long* id) { *id = context->id; });
  add<kContext>(t, "cuCtxGetDevice", [](CUdevice* device) { *device = stack.current()->device; });
  add<kContext>(t, "cuCtxSynchronize", [] {
    // Even in relaxed mode.
    for (CUstream stream : state.captures) stream->spoiled = true;
    if (!state.captures.empty()) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    finish_all();
    return stack.current()->fault;
  });
}

void add_memory(Table& t) {
  add<kNoCapture>(t, "cuMemAlloc", [](CUdeviceptr* address, size_t bytes) { return allocate(address, bytes); });
  add<kContext>(t, "cuMemGetInfo", [](size_t* free_bytes, size_t* total_bytes) {
    *free_bytes = *total_bytes = size_t{8} << 30;
    for (const auto& [address, bytes] : state.allocations) *free_bytes -= bytes;
  });
  add<kNoCapture>(t, "cuMemHostAlloc", [](void* address, size_t bytes, unsigned) { return allocate(address, bytes); });
  add<kNoCapture>(t, "cuMemFree", [](CUdeviceptr address) {
    if (setting("STAND_IN_FREE_WAITS", 1)) finish_all();
    release(address);
  });
  add<kNoCapture>(t, "cuMemFreeHost", [](CUdeviceptr address) { release(address); });
  add<kContext>(t, "cuMemcpyAsync", [](void* to, const void* from, size_t bytes, CUstream stream) {
    finish(stream);
    std::memmove(to, from, bytes);
  });
  add<kContext>(t, "cuMemsetD8Async", [](void* to, unsigned char value, size_t bytes, CUstream stream) {
    finish(stream);
    std::memset(to, value, bytes);
  });
  add<kContext>(t, "cuPointerGetAttribute",
                [](void*, CUpointer_attribute, CUdeviceptr) { return CUDA_ERROR_NOT_SUPPORTED; });
  add<kContext>(t, "cuMemGetAddressRange", [](CUdeviceptr* base, size_t* bytes, CUdeviceptr address) {
    for (const auto& allocation : state.allocations)
      if (address - allocation.first < allocation.second) return std::tie(*base, *bytes) = allocation, CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
  });
}

void add_streams(Table& t) {
  add<kContext>(t, "cuStreamCreate",
                [](CUstream* stream, unsigned) { *stream = new CUstream_st{stack.current()}, ++state.objects; });
  add<kContext>(t, "cuStreamDestroy", [](CUstream stream) { delete stream, --state.objects; });
  add<kDriver>(t, "cuStreamGetCtx", [](CUstream stream, CUcontext* context) { *context = stream->context; });
  add<kContext>(t, "cuStreamIsCapturing", [](CUstream stream, CUstreamCaptureStatus* status) {
    *status = stream && stream->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  });
  add<kContext>(t, "cuStreamGetCaptureInfo",
                [](CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph, void*, void*) {
                  *status =
                      stream && stream->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
                  if (*status) *id = stream->handle.capture, *graph = &stream->handle;
                });
  add<kContext>(t, "cuStreamBeginCapture",
                [](CUstream stream, CUstreamCaptureMode) { stand_in::begin_capture(stream); });
  add<kContext>(t, "cuStreamEndCapture", [](CUstream stream, CUgraph* graph) {
    if (!stand_in::end_capture(stream)) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    *graph = new CUgraph_st{0, std::move(stream->handle.objects), std::move(stream->graph)}, ++state.objects;
    return CUDA_SUCCESS;
  });
  add<kNoCapture>(t, "cuGraphInstantiateWithFlags", [](CUgraphExec* instance, CUgraph graph, unsigned long long) {
    *instance = new CUgraphExec_st{graph->launches, graph->objects}, ++state.objects;
  });
  add<kContext>(t, "cuGraphLaunch", [](CUgraphExec instance, CUstream stream) {
    enqueue(stream, [copy = *instance] {
      for (const auto& run : copy.launches) run();
    });
    if (!state.delay_launches) finish(stream);
  });
  add<kDriver>(t, "cuGraphDestroy", [](CUgraph graph) { delete graph, --state.objects; });
  add<kDriver>(t, "cuGraphExecDestroy", [](CUgraphExec instance) { delete instance, --state.objects; });
  add<kDriver>(t, "cuUserObjectCreate", [](CUuserObject* object, void* held, CUhostFn destroy, unsigned, unsigned) {
    *object = new CUuserObject_st{{held, destroy}};
  });
  add<kDriver>(t, "cuGraphRetainUserObject",
               [](CUgraph graph, CUuserObject object, unsigned, unsigned) { graph->objects.emplace_back(object); });
  add<kNoCapture>(t, "cuStreamSynchronize", [](CUstream stream) {
    finish(stream);
    if (!stream || !stream->capturing) return CUDA_SUCCESS;
    stream->spoiled = true;
    return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  });
  add<kContext>(t, "cuStreamWaitEvent", [](CUstream, CUevent event, unsigned) { finish_if(comes_before(event)); });
  add<kContext>(t, "cuLaunchHostFunc",
                [](CUstream stream, CUhostFn function, void* data) { enqueue(stream, [=] { function(data); }); });
  add<kDriver>(t, "cuThreadExchangeStreamCaptureMode",
               [](CUstreamCaptureMode* mode) { std::swap(*mode, capture_mode); });
  add<kContext>(t, "cuEventCreate", [](CUevent* event, unsigned) { *event = new CUevent_st, ++state.objects; });
  add<kContext>(t, "cuEventDestroy", [](CUevent event) { delete event, --state.objects; });
  add<kContext>(t, "cuEventRecord", [](CUevent event, CUstream stream) {
    *event = {std::chrono::steady_clock::now(), stream, state.queued_count};
  });
  add<kNoCapture>(t, "cuEventQuery", [](CUevent event) {
    return std::ranges::any_of(state.queued, comes_before(event)) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
  });
  add<kNoCapture>(t, "cuEventSynchronize", [](CUevent event) { finish_if(comes_before(event)); });
  add<kContext>(t, "cuEventElapsedTime", [](float* time, CUevent start, CUevent end) {
    *time = std::chrono::duration<float, std::milli>(end->time - start->time).count();
  });
}

CUresult load_module(CUmodule* module, const char* ptx) {
  *module = new CUmod_st{std::make_shared<CUfunc_st>(CUfunc_st{stack.current(), tw::sim::Module::parse(ptx)})};
  state.functions[(*module)->function.get()] = (*module)->function;
  ++state.objects;
  return CUDA_SUCCESS;
}

/// The real driver does not insist on this, but every compile should ask for line tables.
bool asks_for_lines(unsigned count, const CUjit_option* names, void* const* values) {
  const CUjit_option* found = std::find(names, names + count, CU_JIT_GENERATE_LINE_INFO);
  return found != names + count && values[found - names] != nullptr;
}

void add_code(Table& t) {
  add<kContext>(t, "cuLinkCreate", [](unsigned count, CUjit_option* names, void** values, CUlinkState* link) {
    if (!asks_for_lines(count, names, values)) return CUDA_ERROR_INVALID_VALUE;
    *link = new CUlinkState_st;
    return CUDA_SUCCESS;
  });
  add<kContext>(t, "cuLinkAddData",
                [](CUlinkState link, CUjitInputType, char* ptx, size_t, const char*, unsigned, CUjit_option*, void**) {
                  link->code = std::string(kMachineCode) + ptx;
                });
  add<kContext>(t, "cuLinkComplete", [](CUlinkState link, void** code, size_t* bytes) {
    *code = link->code.data(), *bytes = link->code.size() + 1;
  });
  add<kDriver>(t, "cuLinkDestroy", [](CUlinkState link) { delete link; });
  add<kNoCapture>(t, "cuModuleLoadData", [](CUmodule* module, const char* code) {
    if (!std::string_view(code).starts_with(kMachineCode)) return CUDA_ERROR_INVALID_IMAGE;
    return load_module(module, code + kMachineCode.size());
  });
  add<kNoCapture>(t, "cuModuleLoadDataEx",
                  [](CUmodule* module, const char* ptx, unsigned count, CUjit_option* names, void** values) {
                    return asks_for_lines(count, names, values) ? load_module(module, ptx) : CUDA_ERROR_INVALID_VALUE;
                  });
  add<kNoCapture>(t, "cuModuleUnload", [](CUmodule module) {
    finish_all();
    state.functions.erase(module->function.get()), delete module, --state.objects;
  });
  add<kContext>(t, "cuModuleGetFunction", [](CUfunction* function, CUmodule module, const char* name) {
    (*function = module->function.get())->entry = name;
  });
  add<kContext>(t, "cuFuncGetAttribute", [](int* value, CUfunction_attribute which, CUfunction function) {
    if (function->spill_bytes < 0) function->spill_bytes = std::exchange(state.next_spill_bytes, 0);
    *value = which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES ? function->spill_bytes : 0;
    if (which == CU_FUNC_ATTRIBUTE_NUM_REGS) *value = function->spill_bytes > 0 ? 255 : 40;
  });
  add<kContext>(t, "cuFuncSetAttribute", [](CUfunction function, CUfunction_attribute which, int value) {
    if (which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) function->max_shared = value;
    if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) function->allows_large_clusters = value != 0;
  });
  add<kContext>(t, "cuOccupancyMaxActiveBlocksPerMultiprocessor",
                [](int* blocks, CUfunction, int, size_t) { *blocks = 12; });
  add<kContext>(t, "cuOccupancyMaxActiveClusters",
                [](int* clusters, CUfunction, const CUlaunchConfig*) { *clusters = 3; });
  add<kContext>(t, "cuTensorMapEncodeTiled",
                [](void* encoded, int element, unsigned rank, void* address, const uint64_t* sizes,
                   const uint64_t* strides, const uint32_t* box, const uint32_t*, int, int swizzle, int, int) {
                  using tw::sim::TensorMap;
                  TensorMap map{.address = address,
                                .rank = static_cast<uint8_t>(rank),
                                .element = static_cast<TensorMap::Element>(element),
                                .swizzle = static_cast<TensorMap::Swizzle>(swizzle)};
                  std::copy_n(sizes, rank, map.sizes.begin());
                  std::copy_n(strides, rank - 1, map.strides.begin());
                  std::copy_n(box, rank, map.box.begin());
                  std::ranges::copy(tw::sim::encode_tensor_map(map), static_cast<std::byte*>(encoded));
                });
  add<kContext>(t, "cuLaunchKernel",
                [](CUfunction function, unsigned x, unsigned y, unsigned z, unsigned tx, unsigned ty, unsigned tz,
                   unsigned shared, CUstream stream, void** arguments, void**) {
                  return launch(function, {.grid = {x, y, z}, .threads = {tx, ty, tz}, .dynamic_shared_bytes = shared},
                                stream, arguments);
                });
  add<kContext>(t, "cuLaunchKernelEx", [](const CUlaunchConfig* c, CUfunction function, void** arguments, void**) {
    std::array<uint32_t, 3> cluster{};
    // It is never cleared, so a kernel must leave it as it found it.
    alignas(8) static std::array<std::byte, tw::sim::kGridWorkspaceBytes> workspace;
    bool is_cooperative = false;
    for (const auto& [id, padding, value] : std::span(c->attrs, c->numAttrs)) {
      if (id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
        cluster = {value.clusterDim.x, value.clusterDim.y, value.clusterDim.z};
      is_cooperative |= id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && value.cooperative != 0;
    }
    return launch(function,
                  {.grid = {c->gridDimX, c->gridDimY, c->gridDimZ},
                   .threads = {c->blockDimX, c->blockDimY, c->blockDimZ},
                   .cluster = cluster,
                   .dynamic_shared_bytes = c->sharedMemBytes,
                   .grid_workspace = is_cooperative ? workspace.data() : nullptr},
                  c->hStream, arguments);
  });
}

template <class Action>
auto locked(Action action) {
  const std::lock_guard lock(state.mutex);
  return action();
}

}  // namespace

extern "C" TW_API CUresult cuDriverGetVersion(int* version) {
  *version = setting("STAND_IN_VERSION", 13000);
  return CUDA_SUCCESS;
}

extern "C" TW_API CUresult cuGetProcAddress_v2(const char* name, void** address, int, cuuint64_t,
                                               CUdriverProcAddressQueryResult*) {
  static const Table table = [] {
    Table functions;
    for (const auto add_part : {add_devices, add_memory, add_streams, add_code}) add_part(functions);
    if (const char* missing = std::getenv("STAND_IN_MISSING")) functions.erase(missing);
    return functions;
  }();
  *address = table.contains(name) ? table.at(name) : nullptr;
  return CUDA_SUCCESS;
}

namespace stand_in {

void fail_next(const std::string& function, CUresult result) {
  locked([&] { state.failures[function] = result; });
}
int calls(const std::string& function) {
  return locked([&] { return state.calls[function]; });
}
int live_objects() {
  return locked([] { return state.objects + static_cast<int>(state.allocations.size()); });
}
void spill_next(int bytes) {
  locked([&] { state.next_spill_bytes = bytes; });
}
void skip_launches(bool skip) {
  locked([&] { state.skip_launches = skip; });
}
void delay_launches(bool delay) {
  locked([&] { state.delay_launches = delay; });
}
void synchronize(CUstream stream) {
  locked([&] { finish(stream); });
}

CUcontext primary_context(int device) { return &state.primary.at(device); }
CUcontext create_context(int device) {
  return locked([&] { return state.contexts.emplace_back(new CUctx_st{device, ++state.last_id}).get(); });
}
void reset_context(CUcontext context) {
  locked([&] { *context = {context->device, ++state.last_id}; });
}
CUcontext current_context() { return stack.current(); }
void set_current_context(CUcontext context) { stack.current() = context; }
CUstream create_stream(CUcontext context) {
  return locked([&] { return state.streams.emplace_back(new CUstream_st{context}).get(); });
}
void destroy_stream(CUstream stream) {
  locked([&] { std::erase_if(state.streams, [&](const auto& each) { return each.get() == stream; }); });
}

void begin_capture(CUstream stream) {
  locked([&] { *stream = {stream->context, true, false, {}, {++state.last_id}}, state.captures.insert(stream); });
}
bool end_capture(CUstream stream) {
  return locked([&] { return stream->capturing = false, state.captures.erase(stream), !stream->spoiled; });
}
bool replay(CUstream stream) {
  const std::lock_guard lock(state.mutex);
  if (!state.delay_launches) return std::ranges::all_of(stream->graph, [](auto& run) { return run(); });
  for (const auto& run : stream->graph) enqueue(stream, run);
  return true;
}

}  // namespace stand_in
