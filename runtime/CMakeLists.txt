tw_component(tw_runtime_core RUNTIME
  benchmark.cpp buffer.cpp derived_arguments.cpp device.cpp device_log.cpp disk_cache.cpp files.cpp host_backend.cpp
  host_formula.cpp loaded_image.cpp ptx_kernel.cpp sim_backend.cpp stream.cpp words.cpp
  cuda/cuda_backend.cpp cuda/cuda_function.cpp cuda/cuda_scratch.cpp cuda/driver.cpp
  profile/phase.cpp profile/profiled_function.cpp profile/record.cpp profile/stream_gate.cpp)
target_include_directories(tw_runtime_core SYSTEM PRIVATE ${TW_CUDA_INCLUDE})

add_subdirectory(bundle)
add_subdirectory(sim)
