#include <fmt/format.h>

#include "tools/tw/commands.h"
#include "tools/tw/library.h"

namespace tw::cli {

void add_list(CLI::App& app) {
  app.add_subcommand("list", "List the library's kernels and their parameters")->callback([] {
    for (const LibraryKernel& kernel : library())
      fmt::print("{:<13}{:<40}  {}\n", kernel.name, to_string(kernel, kernel.defaults), kernel.summary);
    fmt::print(
        "\ndtype is f16, bf16 or f32, and for matmul also tf32. To override the library's choices, every kernel "
        "takes\n{}.\n",
        config_names());
  });
}

}  // namespace tw::cli
