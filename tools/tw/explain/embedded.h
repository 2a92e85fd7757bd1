#pragma once

#include <optional>
#include <string_view>

namespace tw::cli {

/// A part of the page or a source of the kernel library, by its path in the project.
std::optional<std::string_view> embedded_file(std::string_view wanted);

}  // namespace tw::cli
