#include <fmt/format.h>
#include <tilewright/use_bundle.h>

#include "compiler/emit/nvidia/entry_name.h"
#include "frontend/jit/code_source.h"
#include "frontend/jit/dump.h"
#include "frontend/jit/image_cache.h"
#include "runtime/profile/phase.h"

namespace tw {

void use_bundle(const std::string& /*path*/) {}

namespace detail {

std::vector<Assumption> assumptions_to_use(const CompileRequest& request, const Call& /*call*/) {
  std::vector<Assumption> used(request.assumptions.begin(), request.assumptions.end());
  const auto is_one = [&](unsigned word) { return used[word].range == Assumption::one; };
  for (const auto& [word, unless_one] : request.ir.unused_divisors)
    if (std::ranges::none_of(unless_one, is_one)) used[word].divisor = 1;
  return used;
}

Image image_of(const Variant& variant) {
  const CompileRequest request = variant.request();
  const Trace& trace = *variant.trace;
  dump_if_asked(request);
  Phase phase("compile", compiler::entryNameFor(trace.name()));
  const CacheKey key = image_key(request);
  std::optional<Image> image = passes_are_watched() ? std::nullopt : read_image(key);
  if (image) {
    trace.count(&Counters::disk_hits);
  } else {
    image = compile_image(request);
    trace.count(&Counters::compiles);
    write_image(key, fmt::format("{}: {}, {}", trace.name(), variant.target, to_string(variant.settings)), *image);
  }
  phase.note_variant(*image);
  return std::move(*image);
}

}  // namespace detail
}  // namespace tw
