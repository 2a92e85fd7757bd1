#include "tools/tw/registry/registry.h"

#include <sstream>

#include "tools/tw/registry/families.h"
#include "tools/tw/registry/problem.h"

namespace tw::cli {
namespace {

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Setting parse_default(const std::string& word) {
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals), value = word.substr(equals + 1);
  if (std::isdigit(value.front()) != 0)
    return {name, value,
            value.find('.') == std::string::npos ? Setting::Kind::whole_number : Setting::Kind::real_number};
  const std::vector<std::string> choices = split(value, '|');
  return {name, choices.front(), Setting::Kind::choice, choices};
}

}  // namespace

LibraryKernel& add_described(Registry& all, const Description& description) {
  LibraryKernel& kernel = all.emplace_back();
  kernel.name = description.declaration.substr(0, description.declaration.find('('));
  kernel.summary = description.summary;
  kernel.signature.declaration = description.declaration;
  kernel.pose = description.problem;
  for (const std::string& word : split(description.settings, ' '))
    kernel.defaults.problem.push_back(parse_default(word));
  return kernel;
}

std::span<const LibraryKernel> library() {
  static const Registry kernels = [] {
    Registry all;
    for (const auto add : {add_elementwise, add_norms, add_reductions, add_rows, add_sampling, add_experts, add_matmuls,
                           add_quantized, add_attention, add_rope, add_training})
      add(all);
    return all;
  }();
  return kernels;
}

Workload prepare(const LibraryKernel& kernel, const Settings& settings, const std::optional<Device>& device) {
  const auto problem = std::make_shared<Problem>(settings, device);
  kernel.pose(*problem);
  return {[problem, &kernel](const Stream& stream) { problem->launch(kernel, stream); },
          [problem] { return problem->check(); }, problem->bytes, problem->flops};
}

}  // namespace tw::cli
