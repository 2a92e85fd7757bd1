#pragma once

#include "frontend/triton/triton_file.h"

namespace tw::cli {

inline bool is_ttir(const std::string& path) { return path.ends_with(".ttir"); }

/// The file of options that lies beside a .ttir file.
std::string metadata_path_of(const std::string& path);

/// `settings` are `num_warps=N` and `num_stages=N`, which override those of the metadata.
detail::TritonFile read_ttir(const std::string& path, const std::vector<std::string>& settings = {});

/// The IR in an .mlir file, or that of a .ttir file as it is compiled for `target`.
std::string read_ir(const std::string& path, const std::vector<std::string>& settings, const std::string& target);

inline bool is_ir(const std::string& path) { return path.ends_with(".mlir") || is_ttir(path); }

}  // namespace tw::cli
