#include "runtime/bundle/contents.h"

#include <fmt/ranges.h>

#include <bit>

#include "runtime/launch/derived_arguments.h"
#include "runtime/launch/device_log.h"

namespace tw::detail {
namespace {

bool is_well_formed(const StoredParameter& parameter) {
  if (!is_identifier(parameter.name)) return false;
  if (parameter.is_compiled_in())
    return parameter.kind == StoredParameter::number ? parameter.count == 1 : parameter.count >= 1;
  const int dtype = dtype_number_of(parameter);
  const bool has_type = dtype >= 0 ? parameter.element_bytes == size_of(static_cast<DType>(dtype))
                                   : parameter.element == "struct" && parameter.kind == StoredParameter::pointer;
  const bool has_rank =
      parameter.kind == StoredParameter::view ? parameter.count >= 1 && parameter.count <= 5 : parameter.count == 0;
  return has_type && has_rank && parameter.element_bytes >= 1 && parameter.alignment >= 1 &&
         std::has_single_bit(static_cast<unsigned>(parameter.alignment));
}

bool are_well_formed(std::span<const Assumption> assumptions) {
  for (size_t i = 0; i < assumptions.size(); ++i)
    if (!std::has_single_bit(assumptions[i].divisor) || assumptions[i].alias > i + 1) return false;
  return true;
}

std::string find_inconsistency(const Image& image) {
  if (image.target == "interp" || !is_identifier(image.target) || !is_identifier(image.entry))
    return "a variant has no valid target or entry";
  if (image.threads < 1 || image.threads > 1024 || image.shared_bytes < 0) return "a variant has no valid size";
  if (!can_derive_arguments(image)) return "a variant has a malformed cluster or tensor map";
  if (!std::ranges::all_of(image.messages, [](const auto& message) { return detail::is_well_formed(message); }))
    return "a variant has a malformed print or assert";
  return {};
}

}  // namespace

std::string signature_of(const StoredKernel& kernel) {
  std::vector<std::string> types;
  for (const StoredParameter& parameter : kernel.parameters) {
    const std::string element =
        (parameter.writable ? "" : "const ") +
        (dtype_number_of(parameter) < 0 ? fmt::format("struct{}", parameter.element_bytes) : parameter.element);
    types.push_back(parameter.kind == StoredParameter::scalar    ? parameter.element
                    : parameter.kind == StoredParameter::pointer ? element + "*"
                    : parameter.kind == StoredParameter::view    ? fmt::format("{}[{}]", element, parameter.count)
                    : parameter.kind == StoredParameter::number  ? "number"
                                                                 : fmt::format("{} numbers", parameter.count));
  }
  if (!kernel.configs.empty()) types.push_back(fmt::format("config of {}", kernel.configs.front().values.size()));
  return fmt::format("{}", fmt::join(types, ", "));
}

int dtype_number_of(const StoredParameter& parameter) {
  for (int dtype = 0; dtype <= static_cast<int>(DType::f64); ++dtype)
    if (parameter.element == name_of(static_cast<DType>(dtype))) return dtype;
  return -1;
}

bool is_identifier(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  return !text.empty() && is_letter(text[0]) &&
         std::ranges::all_of(text, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; });
}

std::string find_inconsistency(const StoredKernel& kernel) {
  if (!is_identifier(kernel.name)) return "its name is not an identifier";
  size_t words = 0, constants = 0;
  for (const StoredParameter& parameter : kernel.parameters) {
    if (!is_well_formed(parameter)) return "a parameter has no valid name or type";
    if (parameter.is_compiled_in())
      constants += parameter.count;
    else
      words += 1 + 2 * parameter.count;
  }
  if (words > kMaxFlatArguments || constants > kMaxFlatArguments)
    return fmt::format("it takes more than {} run-time or compiled-in numbers", kMaxFlatArguments);

  const auto is_config = [&](int index) { return index >= 0 && index < std::ssize(kernel.configs); };
  if (!std::ranges::all_of(kernel.choices, is_config, &StoredChoice::config) ||
      (kernel.fallback != -1 && !is_config(kernel.fallback)))
    return "a choice names a config that is not there";
  for (const StoredConfig& config : kernel.configs)
    if (config.values.size() != kernel.configs.front().values.size()) return "its configs differ in size";

  for (const StoredVariant& variant : kernel.variants) {
    const Image& image = variant.image;
    if (variant.constants.size() != constants || variant.assumptions.size() != words ||
        image.parameters.size() != words + !image.messages.empty() ||
        (kernel.configs.empty() ? variant.config != -1 : !is_config(variant.config)))
      return "a variant does not match its parameters or configs";
    if (!are_well_formed(variant.assumptions)) return "a variant has a malformed assumption";
    if (!detail::is_well_formed(variant.reach, words)) return "a variant has a malformed bound on its accesses";
    if (!detail::is_well_formed(variant.guard, words)) return "a variant has a malformed bound on its indices";
    if (std::string problem = find_inconsistency(image); !problem.empty()) return problem;
  }
  return {};
}

std::string find_inconsistency(const RecordedKernel& kernel) {
  if (kernel.variants.empty() || kernel.calls.fingerprint.empty()) return "it has no variant or no fingerprint";
  const size_t words = kernel.variants.front().assumptions.size();
  if (words > kMaxFlatArguments) return fmt::format("it takes more than {} run-time numbers", kMaxFlatArguments);
  if (!detail::is_well_formed(kernel.reach, words)) return "it has a malformed bound on its accesses";
  if (std::ranges::any_of(kernel.strides, [&](unsigned word) { return word >= words; }))
    return "it names a stride that is not there";
  for (const auto& [options, assumptions, image] : kernel.variants) {
    if (assumptions.size() != words || image.parameters.size() != words + !image.messages.empty())
      return "its variants differ in their parameters";
    if (!are_well_formed(assumptions)) return "a variant has a malformed assumption";
    if (std::string problem = find_inconsistency(image); !problem.empty()) return problem;
  }
  return {};
}

}  // namespace tw::detail
