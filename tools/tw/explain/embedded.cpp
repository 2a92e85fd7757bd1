#include "tools/tw/explain/embedded.h"

// Names and contents take turns, each ended by a null. An empty name is the last.
#define TW_EMBED(name, path) ".asciz \"" name "\"\n.incbin \"" path "\"\n.byte 0\n"
asm(".pushsection .rodata\n.hidden tw_embedded_files\ntw_embedded_files:\n"
#include "tools/tw/explain/embedded_files.inc"
    ".byte 0\n.popsection");
extern "C" const char tw_embedded_files[];

namespace tw::cli {

std::optional<std::string_view> embedded_file(std::string_view wanted) {
  for (const char* next = tw_embedded_files; *next != '\0';) {
    const std::string_view name = next, contents = next + name.size() + 1;
    if (name == wanted) return contents;
    next = contents.data() + contents.size() + 1;
  }
  return {};
}

}  // namespace tw::cli
