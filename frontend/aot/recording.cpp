#include "frontend/aot/recording.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "frontend/jit/background.h"
#include "frontend/jit/code_source.h"
#include "runtime/bundle/contents.h"
#include "runtime/support/files.h"

namespace tw::detail {
namespace {

std::string bundle_of(Variant& variant, const std::vector<std::string>& devices) {
  const TracedIr& ir = variant.trace->ir();
  const RecordedKernel kernel{.name = variant.trace->name(),
                              .calls = ir.calls,
                              .writes_computed_addresses = ir.writes_computed_addresses,
                              .reach = ir.reach,
                              .strides = ir.strides,
                              .variants = {{to_string(variant.settings), variant.assumptions, variant.image()}}};
  return encode_bundle({.recorded = {kernel}, .recorded_on = devices});
}

/// After any other failure the file stays empty, which `tw` reports.
void fill(const std::string& path, Variant& variant, const std::vector<std::string>& devices) {
  try {
    if (const auto error = save_file(path, bundle_of(variant, devices), Durability::may_be_lost))
      throw std::system_error(error, path);
  } catch (const KernelError&) {
    unlink(path.c_str());  // the program meets this error itself if it needs the variant
  } catch (const std::exception& error) {
    std::fprintf(stderr, "tilewright: cannot record kernel '%s': %s\n", variant.trace->name().c_str(), error.what());
  }
}

}  // namespace

void record_if_asked(const std::shared_ptr<Variant>& variant, const Backend* backend) {
  const char* folder = recording_folder();
  if (!folder || variant->target == interp_target().name) return;
  std::string path = fmt::format("{}/XXXXXX", folder);
  const int file = mkstemp(path.data());
  if (file < 0) throw LaunchError(fmt::format("cannot record it in {}: {}", folder, std::strerror(errno)));
  close(file);
  std::vector<std::string> devices;
  if (backend)
    devices.push_back(fmt::format("{} with {} multiprocessors", variant->target, backend->info().multiprocessors));
  run_in_background([=] { fill(path, *variant, devices); }, AtExit::finish);
}

}  // namespace tw::detail
