#include "tools/tw/ttir_files.h"

#include <filesystem>

#include "tools/tw/files.h"
#include "tools/tw/library.h"

namespace tw::cli {

std::string metadata_path_of(const std::string& path) { return std::filesystem::path(path).replace_extension("json"); }

detail::TritonFile read_ttir(const std::string& path, const std::vector<std::string>& settings) {
  const std::string metadata = metadata_path_of(path);
  detail::TritonFile file =
      detail::read_triton_file(path, read_file(path), std::filesystem::exists(metadata) ? read_file(metadata) : "");
  for (const std::string& setting : settings) {
    const std::string name = setting.substr(0, setting.find('='));
    if (name == setting || (name != "num_warps" && name != "num_stages"))
      throw UsageError("a .ttir file takes num_warps=N and num_stages=N, not '" + setting + "'");
    const bool is_warps = name == "num_warps";
    (is_warps ? file.source.options.warps : file.source.options.stages) =
        static_cast<int>(parse_number(name, setting.substr(name.size() + 1), 1, is_warps ? 32 : 16));
  }
  return file;
}

std::string read_ir(const std::string& path, const std::vector<std::string>& settings, const std::string& target) {
  if (is_ttir(path)) return detail::tile_text_of(read_ttir(path, settings).source, target);
  if (!settings.empty()) throw UsageError("an .mlir file takes no name=value");
  return read_file(path);
}

}  // namespace tw::cli
