#include <fmt/format.h>

#include "tools/tw/commands.h"
#include "tools/tw/library.h"

namespace tw::cli {

void add_list(CLI::App& app) {
  app.add_subcommand("list", "List the library's kernels and their parameters")->callback([] {
    for (const LibraryKernel& kernel : library())
      fmt::print("{:<13}{:<42}{}\n", kernel.name, to_string(kernel, kernel.defaults), kernel.summary);
    fmt::print(
        "\ndtype is f16, bf16 or f32, and for matmul also tf32. Every kernel also takes\n"
        "tile_rows, tile_cols, tile_depth, warps, stages, splits, group, cluster, persistent, tma and swizzle,\n"
        "which override the library's choice.\n");
  });
}

}  // namespace tw::cli
