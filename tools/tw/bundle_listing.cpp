#include "tools/tw/bundle_listing.h"

#include <fmt/ranges.h>

#include "runtime/bundle/contents.h"
#include "tools/tw/files.h"

namespace tw::cli {
namespace {

std::string assumptions_of(const detail::StoredKernel& kernel, const detail::StoredVariant& variant) {
  using detail::Assumption;
  std::vector<std::string> parts;
  auto assumptions = variant.assumptions.begin();
  for (const detail::StoredParameter& parameter : kernel.parameters) {
    for (int part = -1; !parameter.is_compiled_in() && part < 2 * parameter.count; ++part, ++assumptions) {
      const std::string name = part < 0
                                   ? parameter.name
                                   : fmt::format("{}.{}{}", parameter.name, part < parameter.count ? "size" : "stride",
                                                 part % parameter.count);
      if (assumptions->divisor > 1) parts.push_back(fmt::format("{}%{}", name, assumptions->divisor));
      if (assumptions->range == Assumption::one) parts.push_back(name + "=1");
    }
  }
  const auto is_small = [](const Assumption& each) { return each.range == Assumption::small; };
  if (std::ranges::any_of(variant.assumptions, is_small)) parts.emplace_back("small");
  return parts.empty() ? "general" : fmt::format("{}", fmt::join(parts, " "));
}

}  // namespace

void list_bundle(const std::string& path) {
  const detail::BundleContents contents = detail::decode_bundle(read_file(path), path);
  for (const std::string& device : contents.recorded_on) fmt::print("recorded on {}\n", device);
  for (const detail::RecordedKernel& kernel : contents.recorded)
    for (const detail::RecordedVariant& variant : kernel.variants)
      fmt::print("{:6} {} {:.8} {}\n", variant.image.target, variant.image.entry, kernel.calls.fingerprint,
                 variant.options);
  for (const detail::StoredKernel& kernel : contents.kernels) {
    const auto config_text = [&](int config) {
      return fmt::format("config {} {}", kernel.configs[config].values, kernel.configs[config].options);
    };
    fmt::print("{}({})\n", kernel.name, detail::signature_of(kernel));
    for (const detail::StoredChoice& choice : kernel.choices)
      fmt::print("  key {} on {}: {}\n", choice.key, choice.device, config_text(choice.config));
    if (kernel.fallback >= 0) fmt::print("  other keys: {}\n", config_text(kernel.fallback));
    for (const detail::StoredVariant& variant : kernel.variants) {
      fmt::print("  {:6} ", variant.image.target);
      if (!variant.constants.empty()) fmt::print("{} ", variant.constants);
      if (variant.config >= 0) fmt::print("config {} ", kernel.configs[variant.config].values);
      fmt::print("{}: {}\n", variant.options, assumptions_of(kernel, variant));
    }
  }
}

}  // namespace tw::cli
