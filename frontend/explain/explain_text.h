#pragma once

#include <tilewright/detail/export.h>

#include <string>
#include <string_view>

namespace tw::detail::explain {

/// The line of JSON for the kernel in `text`, which is `tile` or `tgpu` IR from `file`.
TW_API std::string describe_text(std::string_view text, std::string_view file, std::string_view target);

}  // namespace tw::detail::explain
