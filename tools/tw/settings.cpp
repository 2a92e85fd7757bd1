#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <ranges>

#include "tools/tw/library.h"

namespace tw::cli {
namespace {

using kernels::Config;

constexpr std::array<std::pair<std::string_view, int Config::*>, 8> kConfigFields = {{
    {"tile_rows", &Config::tile_rows},
    {"tile_cols", &Config::tile_cols},
    {"tile_depth", &Config::tile_depth},
    {"warps", &Config::warps},
    {"stages", &Config::stages},
    {"splits", &Config::splits},
    {"group", &Config::group},
    {"cluster", &Config::cluster},
}};

constexpr std::array<std::pair<std::string_view, std::optional<bool> Config::*>, 3> kConfigHints = {{
    {"persistent", &Config::persistent},
    {"tma", &Config::tma},
    {"swizzle", &Config::swizzle},
}};

/// Far more than any device holds, and small enough that no product of sizes overflows.
constexpr int64_t kMostElements = int64_t{1} << 40;

std::string parse_dtype(const LibraryKernel& kernel, std::string_view text) {
  std::vector<std::string_view> known = {"f16", "bf16", "f32"};
  if (kernel.name == "matmul") known.emplace_back("tf32");
  if (std::ranges::find(known, text) != known.end()) return std::string(text);
  throw UsageError(fmt::format("{} has no dtype '{}'; it has {}", kernel.name, text, fmt::join(known, ", ")));
}

}  // namespace

int64_t parse_number(std::string_view name, std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= least && value <= most) return value;
  throw UsageError(fmt::format("{} must be a whole number from {} to {}, not '{}'", name, least, most, text));
}

std::string config_names() {
  return fmt::format("{}, {}", fmt::join(std::views::keys(kConfigFields), ", "),
                     fmt::join(std::views::keys(kConfigHints), ", "));
}

const LibraryKernel& find_kernel(const std::string& name) {
  std::vector<std::string> names;
  for (const LibraryKernel& kernel : library()) {
    if (kernel.name == name) return kernel;
    names.push_back(kernel.name);
  }
  std::error_code ignored;
  const char* hint = std::filesystem::is_regular_file(name, ignored)
                         ? "\n  for the kernels of your own program, end `tw dump` or `tw explain` with `-- PROGRAM`"
                         : "";
  throw UsageError(fmt::format("the library has no kernel '{}'; it has {}{}", name, fmt::join(names, ", "), hint));
}

Settings parse_settings(const LibraryKernel& kernel, const std::vector<std::string>& assignments) {
  Settings settings = kernel.defaults;
  for (const std::string_view assignment : assignments) {
    const size_t equals = assignment.find('=');
    if (equals == std::string_view::npos)
      throw UsageError(fmt::format("'{}' is not of the form name=value", assignment));
    const std::string_view name = assignment.substr(0, equals), value = assignment.substr(equals + 1);
    const auto size = std::ranges::find(kernel.size_names, name);
    const auto* field = std::ranges::find(kConfigFields, name, [](const auto& entry) { return entry.first; });
    const auto* hint = std::ranges::find(kConfigHints, name, [](const auto& entry) { return entry.first; });
    if (name == "dtype") {
      settings.dtype = parse_dtype(kernel, value);
    } else if (size != kernel.size_names.end()) {
      settings.sizes[size - kernel.size_names.begin()] = parse_number(name, value, 0, kMostElements);
    } else if (field != kConfigFields.end()) {
      settings.config.*field->second = static_cast<int>(parse_number(name, value, 1, INT32_MAX));
    } else if (hint != kConfigHints.end()) {
      settings.config.*hint->second = parse_number(name, value, 0, 1) != 0;
    } else {
      throw UsageError(fmt::format("{} has no parameter '{}'; it has {}, dtype, {}", kernel.name, name,
                                   fmt::join(kernel.size_names, ", "), config_names()));
    }
  }
  for (size_t i = 0; i < settings.sizes.size(); ++i)
    for (size_t j = 0; j < i; ++j)
      if (settings.sizes[i] > kMostElements / std::max<int64_t>(settings.sizes[j], 1))
        throw UsageError(
            fmt::format("{} times {} must be at most {}", kernel.size_names[j], kernel.size_names[i], kMostElements));
  return settings;
}

Device open_named_device(const std::string& name) {
  try {
    return Device::open(name);
  } catch (const LaunchError& error) {
    throw UsageError(error.what());
  }
}

std::string to_string(const LibraryKernel& kernel, const Settings& settings) {
  std::string text;
  for (size_t i = 0; i < settings.sizes.size(); ++i)
    text += fmt::format("{}={} ", kernel.size_names[i], settings.sizes[i]);
  text += "dtype=" + settings.dtype;
  for (const auto& [name, field] : kConfigFields)
    if (settings.config.*field != 0) text += fmt::format(" {}={}", name, settings.config.*field);
  for (const auto& [name, field] : kConfigHints)
    if (const auto hint = settings.config.*field) text += fmt::format(" {}={:d}", name, *hint);
  return text;
}

}  // namespace tw::cli
