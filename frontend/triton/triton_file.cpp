#include "frontend/triton/triton_file.h"

#include <fmt/format.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "frontend/triton/imported_kernel.h"

namespace tw::detail {
namespace {

using Json = nlohmann::ordered_json;

/// The options of a launch, under Triton's names, and any of our own hints.
void read_options(const Json& metadata, TritonSource& source) {
  const auto field = [&](const char* name, auto otherwise) {
    return metadata.contains(name) && !metadata[name].is_null() ? metadata[name].get<decltype(otherwise)>() : otherwise;
  };
  Options options{.warps = field("num_warps", 4),
                  .fma = field("enable_fp_fusion", true),
                  .dependent_launch = field("launch_pdl", false)};
  if (const int stages = field("num_stages", kTritonStages); stages != kTritonStages)
    options.stages = std::clamp(stages, 1, 16);
  if (const int cap = field("maxnreg", 0); cap != 0) options.max_registers = std::clamp(cap, 16, 255);
  if (metadata.contains("tma")) options.tma = field("tma", true);
  if (metadata.contains("persistent")) options.persistent = field("persistent", true);
  if (metadata.contains("cluster")) options.cluster = field("cluster", 1);
  if (metadata.contains("schedule")) options.schedule = field("schedule", 0);
  source.is_cooperative = field("launch_cooperative_grid", false);
  // Programs that meet each need a block of their own.
  if (source.is_cooperative) options.persistent = false;
  source.options = options;
}

std::vector<TritonConstant> constants_of(const Json& object) {
  std::vector<TritonConstant> constants;
  for (const auto& [name, value] : object.items()) constants.push_back({name, value.get<int64_t>()});
  return constants;
}

void read_export(const Json& exported, TritonFile& file) {
  file.is_exported = true;
  file.name = exported.value("name", file.name);
  file.constants = constants_of(exported.value("constants", Json::object()));
  file.config = constants_of(exported.value("config", Json::object()));
  file.ones = exported.value("ones", file.ones);
  for (const Json& mode : exported.value("descriptors", Json::array()))
    file.source.descriptors.push_back({mode.value("pads_with_nan", false), mode.value("rounds_to_tf32", false)});
  if (!exported.contains("choices")) return;
  file.choices.emplace();
  for (const Json& choice : exported["choices"])
    file.choices->push_back({choice.at("device").get<std::string>(), choice.at("key").get<std::vector<int64_t>>()});
}

}  // namespace

TritonSource triton_source(std::string text, std::string file, const std::string& metadata) {
  TritonSource source{std::move(text), std::move(file)};
  read_options(Json::parse(metadata), source);
  return source;
}

TritonFile read_triton_file(const std::string& path, std::string text, const std::string& metadata) {
  TritonFile file{.source = {std::move(text), path}, .name = std::filesystem::path(path).stem()};
  if (metadata.empty()) return file;
  try {
    const Json json = Json::parse(metadata);
    read_options(json, file.source);
    if (json.contains("tilewright")) read_export(json["tilewright"], file);
  } catch (const Json::exception& error) {
    throw KernelError(fmt::format("{}: error: this is not the metadata of a Triton kernel: {}",
                                  std::filesystem::path(path).replace_extension("json").native(), error.what()));
  }
  return file;
}

std::string tile_text_of(const TritonSource& source, const std::string& target) {
  const ImportedKernel kernel(source);
  return specialized_text(kernel.compile(target, kernel.usual_assumptions(), kernel.bounds.wanted())->request());
}

}  // namespace tw::detail
