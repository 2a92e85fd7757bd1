# The build needs cuda.h, NVTX and libdevice, and the tests need ptxas. They come from a toolkit, or from NVIDIA's
# wheels, which the set-up script unpacks into a folder of the same shape.
set(TW_CUDA_ROOT "" CACHE PATH "Folder that holds include/cuda.h, nvvm/libdevice and bin/ptxas")
if(TW_CUDA_ROOT)
  set(roots ${TW_CUDA_ROOT})
else()
  set(roots $ENV{CUDA_HOME} /usr/local/cuda ${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13)
endif()
find_path(TW_CUDA_INCLUDE cuda.h PATHS ${roots} PATH_SUFFIXES include NO_DEFAULT_PATH NO_CACHE)
find_file(TW_LIBDEVICE libdevice.10.bc PATHS ${roots} PATH_SUFFIXES nvvm/libdevice NO_DEFAULT_PATH NO_CACHE)
if(NOT TW_CUDA_INCLUDE OR NOT TW_LIBDEVICE)
  message(FATAL_ERROR "cuda.h and libdevice were not found. Set TW_CUDA_ROOT to a CUDA toolkit, or to get them from "
                      "NVIDIA's wheels, run ${PROJECT_SOURCE_DIR}/tools/setup.sh")
endif()
find_program(TW_PTXAS ptxas PATHS ${roots} PATH_SUFFIXES bin NO_DEFAULT_PATH NO_CACHE)
