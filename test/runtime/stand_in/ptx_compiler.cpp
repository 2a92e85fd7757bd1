// The stand-in for the driver's libnvidia-ptxjitcompiler. It refuses all PTX if STAND_IN_COMPILER_FAILS is set.
#include <cstdlib>
#include <string>

#include "test/runtime/stand_in/stand_in.h"

extern "C" {

TW_API int nvPTXCompilerCreate(std::string** job, size_t bytes, const char* ptx) {
  *job = new std::string(ptx, bytes);
  return 0;
}

TW_API int nvPTXCompilerCompile(std::string* job, int count, const char* const* options) {
  constexpr int kCompilationFailure = 3;
  if (std::getenv("STAND_IN_COMPILER_FAILS") || count != 2 || std::string(options[1]) != "--generate-line-info")
    return kCompilationFailure;
  // The real one knows no sm_86a, and takes PTX for sm_90a only under that name.
  const std::string gpu = options[0];
  const bool needs_suffix = job->find(".target sm_90a") != std::string::npos;
  if (gpu != "--gpu-name=sm_90a" && (needs_suffix || !gpu.starts_with("--gpu-name=sm_") || gpu.ends_with('a')))
    return kCompilationFailure;
  job->insert(0, stand_in::kMachineCode);
  return 0;
}

TW_API int nvPTXCompilerGetCompiledProgramSize(std::string* job, size_t* bytes) {
  *bytes = job->size();
  return 0;
}

TW_API int nvPTXCompilerGetCompiledProgram(std::string* job, char* code) {
  job->copy(code, job->size());
  return 0;
}

TW_API int nvPTXCompilerDestroy(std::string** job) {
  delete *job;
  return 0;
}
}
