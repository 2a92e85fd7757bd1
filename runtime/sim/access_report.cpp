#include <tilewright/access_report.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <tuple>

namespace tw::sim {
namespace {

auto key(const LineAccesses& row) { return std::tie(row.file, row.line, row.kind, row.vector_bytes); }

constexpr size_t kColumns = 9;
using Cells = std::array<std::string, kColumns>;

Cells cells(const LineAccesses& row) {
  static constexpr const char* kKinds[] = {"global load", "global store", "global atomic",
                                           "shared load", "shared store", "shared atomic"};
  Cells result = {fmt::format("{}:{}", row.file.substr(row.file.rfind('/') + 1), row.line),
                  kKinds[static_cast<int>(row.kind)],
                  row.vector_bytes != 0 ? fmt::format("{} B", row.vector_bytes) : "bulk", fmt::to_string(row.requests),
                  fmt::to_string(row.bytes)};
  if (row.kind > AccessKind::GlobalAtomic) {
    result[7] = fmt::to_string(row.wavefronts);
    result[8] = fmt::to_string(row.bank_conflicts);
  } else if (row.sectors != 0) {
    result[5] = fmt::to_string(row.sectors);
    result[6] = fmt::format("{:.0f}%", 100.0 * static_cast<double>(row.bytes) / static_cast<double>(row.sectors * 32));
  }
  return result;
}

}  // namespace

void AccessReport::add(const LineAccesses& accesses) {
  auto row = std::partition_point(lines.begin(), lines.end(), [&](auto& other) { return key(other) < key(accesses); });
  if (row == lines.end() || key(*row) != key(accesses)) {
    lines.insert(row, accesses);
    return;
  }
  row->requests += accesses.requests;
  row->bytes += accesses.bytes;
  row->sectors += accesses.sectors;
  row->wavefronts += accesses.wavefronts;
  row->bank_conflicts += accesses.bank_conflicts;
}

std::string to_string(const AccessReport& report) {
  if (report.lines.empty()) return "no access to global or shared memory\n";
  std::vector<Cells> table = {{"line", "access", "vector", "requests", "bytes asked", "sectors", "asked/moved",
                               "wavefronts", "bank conflicts"}};
  for (const LineAccesses& row : report.lines) table.push_back(cells(row));

  std::array<size_t, kColumns> widths{};
  for (const Cells& row : table)
    for (size_t column = 0; column < kColumns; ++column) widths[column] = std::max(widths[column], row[column].size());

  std::string text;
  for (const Cells& row : table) {
    text += fmt::format("{:<{}}  {:<{}}", row[0], widths[0], row[1], widths[1]);
    for (size_t column = 2; column < kColumns; ++column) text += fmt::format("  {:>{}}", row[column], widths[column]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace tw::sim
