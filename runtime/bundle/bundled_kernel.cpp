#include "runtime/bundle/bundled_kernel.h"

#include <fmt/ranges.h>
#include <tilewright/target_info.h>

#include <cctype>
#include <ranges>
#include <set>

namespace tw::detail {
namespace {

/// A later release's bundle may also have code for targets that this one lacks, which is passed over.
bool runs_on(const Image& image, const DeviceInfo& device) {
  const TargetInfo* target = find_target(image.target);
  return target && target->runs_on(device.compute_capability) && image.shared_bytes <= device.shared_bytes &&
         image.ptx_version <= device.ptx_version;
}

/// A tuning file's device may have been typed with other spaces or case.
bool is_same_model(std::string_view a, std::string_view b) {
  const auto folded = [](std::string_view text) {
    return text | std::views::filter([](unsigned char c) { return std::isspace(c) == 0; }) |
           std::views::transform([](unsigned char c) { return std::tolower(c); });
  };
  return a == b || std::ranges::equal(folded(a), folded(b));
}

std::string constants_text(const StoredKernel& kernel, std::span<const int64_t> constants) {
  std::vector<std::string> parts;
  for (const StoredParameter& parameter : kernel.parameters) {
    if (!parameter.is_compiled_in()) continue;
    parts.push_back(parameter.kind == StoredParameter::number
                        ? fmt::format("{}={}", parameter.name, constants[0])
                        : fmt::format("{}={}", parameter.name, constants.first(parameter.count)));
    constants = constants.subspan(parameter.count);
  }
  return fmt::format("{}", fmt::join(parts, " "));
}

}  // namespace

BundledKernel::BundledKernel(StoredKernel stored) : stored_(std::move(stored)), signature_(signature_of(stored_)) {
  std::ranges::sort(stored_.variants, std::greater(), [](const StoredVariant& variant) {
    const TargetInfo* target = find_target(variant.image.target);
    return std::tuple(target ? target->compute_capability : 0, target && !target->is_portable,
                      strength(variant.assumptions), !variant.guard.limits.empty());
  });
  std::set<unsigned> units;
  for (const StoredVariant& variant : stored_.variants)
    for (unsigned word = 0; word < variant.assumptions.size(); ++word)
      if (variant.assumptions[word].range == Assumption::one) units.insert(word);
  unit_words_.assign(units.begin(), units.end());
  for (int i = 0; const StoredParameter& parameter : stored_.parameters) {
    if (!parameter.is_compiled_in())
      types_.push_back({.rank = parameter.count,
                        .dtype = dtype_number_of(parameter),
                        .element_bytes = parameter.element_bytes,
                        .alignment = parameter.alignment,
                        .parameter = i,
                        .is_pointer = parameter.kind != StoredParameter::scalar,
                        .writable = parameter.writable,
                        .specialize = parameter.specialized});
    ++i;
  }
}

void BundledKernel::check_signature(std::string_view signature) const {
  if (signature != signature_)
    throw LaunchError(
        fmt::format("it takes ({}), but the header says ({})\n  build the program with this bundle's header",
                    signature_, signature));
}

const StoredConfig& BundledKernel::config_for(const DeviceInfo& device, std::span<const int64_t> key) const {
  const auto is_usable = [&](int config) {
    return std::ranges::any_of(stored_.variants, [&](const StoredVariant& variant) {
      return variant.config == config && runs_on(variant.image, device);
    });
  };
  // A choice for another GPU is right, if slower. One for another key may be neither.
  for (const bool any_model : {false, true})
    for (const StoredChoice& choice : stored_.choices)
      if (std::ranges::equal(choice.key, key) && (any_model || is_same_model(choice.device, device.model)) &&
          is_usable(choice.config))
        return stored_.configs[choice.config];
  // Such a key could never find a choice, and the fallback would hide that.
  const auto has_this_length = [&](const StoredChoice& choice) { return choice.key.size() == key.size(); };
  if (!stored_.choices.empty() && std::ranges::none_of(stored_.choices, has_this_length))
    throw LaunchError(
        fmt::format("the key {} is not as long as those that it was tuned for, such as {}\n  give the key "
                    "that the autotuner was given",
                    key, stored_.choices.front().key));
  if (stored_.fallback >= 0 && is_usable(stored_.fallback)) return stored_.configs[stored_.fallback];

  std::set<std::vector<int64_t>> keys;
  for (const StoredChoice& choice : stored_.choices)
    if (is_usable(choice.config)) keys.insert(choice.key);
  throw LaunchError(
      fmt::format("it has no config for the key {} that runs on {}; its keys there are {}\n  tune that key, or give a "
                  "fallback config",
                  key, device.name, keys.empty() ? "none" : fmt::format("{}", fmt::join(keys, ", "))));
}

void BundledKernel::launch(const Stream& stream, const Grid& grid, std::span<const RunTimeValue> given,
                           std::span<const int64_t> constants, const void* config) const {
  PerArgument<RunTimeValue> values;
  for (size_t i = 0; i < types_.size(); ++i) {
    if (given[i].element_bytes != 0 && given[i].element_bytes != types_[i].element_bytes)
      throw LaunchError(fmt::format("argument {} points to structs of {} bytes, but the kernel's have {}",
                                    types_[i].parameter + 1, given[i].element_bytes, types_[i].element_bytes));
    RunTimeValue& value = values.each[i] = types_[i];
    value.bits = given[i].bits;
    value.fits = given[i].fits;
    value.known_bytes = given[i].known_bytes;
    value.extents = given[i].extents;
    value.memory = given[i].memory;
    value.specialize &= given[i].specialize;
  }
  const RunTimeValues arguments{values.each.data(), static_cast<int>(types_.size())};
  Backend& backend = Handles::backend(stream.device());
  FlatArguments flat(arguments, backend.memory());
  flat.note_ones(unit_words_);
  Request request{backend.info(), constants, index_of(config), flat.assumptions(), nullptr, flat.values()};
  const auto programs = checked_grid(grid);
  if (!programs) return;
  request.grid = &*programs;
  const StoredVariant* variant = find(request);
  if (variant && flat.needs_reach()) {
    flat.add_reach(arguments, variant->reach, *programs);
    if (!serves(variant->assumptions, flat.assumptions())) variant = find(request);
  }
  if (!variant) refuse(request, arguments);
  loaded(backend, *variant).launch(stream.native(), *programs, flat.values());
}

void BundledKernel::load(Backend& backend) const {
  const DeviceInfo& device = backend.info();
  if (std::ranges::none_of(stored_.variants, [&](const auto& variant) { return runs_on(variant.image, device); }))
    refuse({device, {}, -1, {}}, {});
  for (const StoredVariant& variant : stored_.variants)
    if (find({device, variant.constants, variant.config, variant.assumptions}) == &variant) loaded(backend, variant);
}

int BundledKernel::index_of(const void* config) const {
  if (stored_.configs.empty()) return -1;
  for (int i = 0; i < std::ssize(stored_.configs); ++i)
    if (config == &stored_.configs[i]) return i;
  throw LaunchError("its config is of another kernel or bundle");
}

const StoredVariant* BundledKernel::find(const Request& request) const {
  for (const StoredVariant& variant : stored_.variants)
    if (variant.config == request.config && std::ranges::equal(variant.constants, request.constants) &&
        serves(variant.assumptions, request.assumptions) && runs_on(variant.image, request.device) &&
        (!request.grid || variant.guard.limits.empty() || variant.guard.holds(*request.grid, request.words)))
      return &variant;
  return nullptr;
}

void BundledKernel::refuse(const Request& request, const RunTimeValues& arguments) const {
  const DeviceInfo& device = request.device;
  std::set<std::string> code;
  std::set<std::vector<int64_t>> constants;
  std::optional<std::vector<std::string>> fewest;
  for (const StoredVariant& variant : stored_.variants) {
    const Image& image = variant.image;
    if (image.shared_bytes > device.shared_bytes)
      code.insert(fmt::format("{} with {} bytes of shared memory", image.target, image.shared_bytes));
    else if (image.ptx_version > device.ptx_version)
      code.insert(fmt::format("{} in PTX {}.{}, which needs a newer driver", image.target, image.ptx_version / 10,
                              image.ptx_version % 10));
    else
      code.insert(image.target);
    if (!runs_on(image, device) || variant.config != request.config) continue;
    constants.insert(variant.constants);
    if (!std::ranges::equal(variant.constants, request.constants)) continue;
    auto broken = broken_assumptions(arguments, variant.assumptions, request.assumptions);
    if (!fewest || broken.size() < fewest->size()) fewest = std::move(broken);
  }

  if (device.compute_capability == 0)
    throw LaunchError(fmt::format("a bundle holds PTX, which '{}' does not run; use 'sim' or a GPU", device.name));
  if (constants.empty())
    throw LaunchError(fmt::format(
        "it has no code that runs on {}, of compute capability {}.{} and with {} bytes of shared memory; it has {}\n"
        "  give tw aot a --target for this device",
        device.name, device.compute_capability / 10, device.compute_capability % 10, device.shared_bytes,
        fmt::join(code, ", ")));
  if (!fewest) {
    std::vector<std::string> known;
    for (const auto& each : constants) known.push_back(constants_text(stored_, each));
    throw LaunchError(fmt::format("it was not compiled for {} on {}, only for {}\n  add that variant to the bundle",
                                  constants_text(stored_, request.constants), device.name, fmt::join(known, "; ")));
  }
  throw LaunchError(
      fmt::format("no variant fits these arguments: against the nearest, {}\n  add a variant for such arguments, or "
                  "keep the general one",
                  fmt::join(*fewest, "; ")));
}

const LoadedImage& BundledKernel::loaded(Backend& backend, const StoredVariant& variant) const {
  const std::array<const void*, 2> pair{&backend, &variant};
  const LookupTable<LoadedImage>::Key key = {bytes_of(pair)};
  if (const LoadedImage* known = loaded_.find(key)) return *known;
  const std::lock_guard lock(loading_);
  if (const LoadedImage* known = loaded_.find(key)) return *known;
  return loaded_.insert(key, backend, variant.image, variant.dependent_launch);
}

}  // namespace tw::detail
