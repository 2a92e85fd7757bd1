#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <ranges>

#include "tools/tw/library.h"

namespace tw::cli {
namespace {

using kernels::Config;

constexpr std::array<std::pair<std::string_view, int Config::*>, 9> kConfigFields = {{
    {"tile_rows", &Config::tile_rows},
    {"tile_cols", &Config::tile_cols},
    {"tile_depth", &Config::tile_depth},
    {"warps", &Config::warps},
    {"stages", &Config::stages},
    {"splits", &Config::splits},
    {"group", &Config::group},
    {"cluster", &Config::cluster},
    {"schedule", &Config::schedule},
}};

constexpr std::array<std::pair<std::string_view, std::optional<bool> Config::*>, 3> kConfigHints = {{
    {"persistent", &Config::persistent},
    {"tma", &Config::tma},
    {"swizzle", &Config::swizzle},
}};

/// The value as `tw` prints it.
std::string parse_value(const LibraryKernel& kernel, const Setting& setting, std::string_view text) {
  if (setting.kind == Setting::Kind::whole_number)
    return std::to_string(parse_number(setting.name, text, 0, kMostElements));
  if (setting.kind == Setting::Kind::choice) {
    if (std::ranges::count(setting.choices, text) != 0) return std::string(text);
    throw UsageError(
        fmt::format("{} has no {} '{}'; it has {}", kernel.name, setting.name, text, fmt::join(setting.choices, ", ")));
  }
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && std::isfinite(value)) return std::string(text);
  throw UsageError(fmt::format("{} must be a finite number, not '{}'", setting.name, text));
}

std::vector<std::string> names_of(const std::vector<Setting>& settings) {
  std::vector<std::string> names(settings.size());
  std::ranges::transform(settings, names.begin(), &Setting::name);
  return names;
}

/// So that a problem can multiply any two of its sizes.
void check_products(const std::vector<Setting>& settings) {
  std::vector<std::pair<std::string_view, int64_t>> earlier;
  for (const Setting& setting : settings) {
    if (setting.kind != Setting::Kind::whole_number) continue;
    const int64_t value = std::stoll(setting.value);
    for (const auto& [name, other] : earlier)
      if (value > kMostElements / std::max<int64_t>(other, 1))
        throw UsageError(fmt::format("{} times {} must be at most {}", name, setting.name, kMostElements));
    earlier.emplace_back(setting.name, value);
  }
}

}  // namespace

int64_t parse_number(std::string_view name, std::string_view text, int64_t least, int64_t most) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error == std::errc() && end == text.end() && value >= least && value <= most) return value;
  throw UsageError(fmt::format("{} must be a whole number from {} to {}, not '{}'", name, least, most, text));
}

std::string config_names() {
  return fmt::format("{}, {}, batch_invariant", fmt::join(std::views::keys(kConfigFields), ", "),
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
    const auto own = std::ranges::find(settings.problem, name, &Setting::name);
    const auto* field = std::ranges::find(kConfigFields, name, [](const auto& entry) { return entry.first; });
    const auto* hint = std::ranges::find(kConfigHints, name, [](const auto& entry) { return entry.first; });
    if (own != settings.problem.end()) {
      own->value = parse_value(kernel, *own, value);
    } else if (field != kConfigFields.end()) {
      settings.config.*field->second = static_cast<int>(parse_number(name, value, 1, INT32_MAX));
    } else if (hint != kConfigHints.end()) {
      settings.config.*hint->second = parse_number(name, value, 0, 1) != 0;
    } else if (name == "batch_invariant") {
      settings.config.batch_invariant = parse_number(name, value, 0, 1) != 0;
    } else {
      throw UsageError(fmt::format("{} has no parameter '{}'; it has {}, {}", kernel.name, name,
                                   fmt::join(names_of(settings.problem), ", "), config_names()));
    }
  }
  check_products(settings.problem);
  return settings;
}

Device open_named_device(const std::string& name) {
  try {
    return Device::open(name);
  } catch (const LaunchError& error) {
    throw UsageError(error.what());
  }
}

std::string to_string(const Settings& settings) {
  std::string text;
  for (const Setting& setting : settings.problem)
    text += fmt::format("{}{}={}", text.empty() ? "" : " ", setting.name, setting.value);
  for (const auto& [name, field] : kConfigFields)
    if (settings.config.*field != 0) text += fmt::format(" {}={}", name, settings.config.*field);
  for (const auto& [name, field] : kConfigHints)
    if (const auto hint = settings.config.*field) text += fmt::format(" {}={:d}", name, *hint);
  if (settings.config.batch_invariant) text += " batch_invariant=1";
  return text;
}

}  // namespace tw::cli
