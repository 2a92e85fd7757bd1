#include <llvm/ADT/StringExtras.h>
#include <tilewright/language/inline_ptx.h>

#include "frontend/trace/site.h"

namespace tw {
namespace {

using mlir::Value;

constexpr int kMaxPack = 16;

int registers_for(mlir::Type type, int pack) {
  const int bits = static_cast<int>(tile::bitsOf(type));
  return bits == 64 ? pack : (bits * pack + 31) / 32;
}

// Checks the register numbers of `text`, and adds `shift` to each.
std::string renumber(tracer::Site& site, llvm::StringRef text, int registers, int shift) {
  if (!llvm::all_of(text, [](char character) { return llvm::isPrint(character) || llvm::isSpace(character); }))
    site.fail("inline PTX must be printable ASCII");
  std::string renumbered;
  while (!text.empty()) {
    renumbered += text.front();
    text = text.drop_front();
    const llvm::StringRef digits = text.take_while(llvm::isDigit);
    if (renumbered.back() != '%' || digits.empty()) continue;
    int number = 0;
    if (digits.getAsInteger(10, number) || number >= registers)
      site.fail("the PTX names %{}, but its results and operands fill {} registers", digits.str(), registers);
    renumbered += std::to_string(number + shift);
    text = text.drop_front(digits.size());
  }
  return renumbered;
}

}  // namespace

void detail::build::inline_ptx(std::string_view ptx, int pack, bool is_pure, std::initializer_list<Input> operands,
                               std::initializer_list<Element> types, Handle* results, Location where) {
  tracer::Site site(where);
  if (pack < 1 || pack > kMaxPack) site.fail("inline PTX packs 1 to {} elements, not {}", kMaxPack, pack);
  auto values = llvm::map_to_vector(operands, [&](const Input& operand) { return site.use(operand); });
  site.broadcast_together("run inline PTX on", llvm::map_to_vector(values, [](Value& value) { return &value; }));
  const auto shape = values.empty() ? tracer::ExtentsRef() : tracer::shape_of(values[0]);
  auto result_types = llvm::map_to_vector(types, [&](Element type) { return site.type_of(shape, site.type_of(type)); });

  int registers = 0;
  for (const mlir::TypeRange side : {mlir::TypeRange(result_types), mlir::TypeRange(mlir::ValueRange(values))}) {
    for (const mlir::Type type : side) {
      if (pack > 1 && tile::bitsOf(type) == 1) site.fail("inline PTX cannot pack bools");
      registers += registers_for(type, pack);
    }
  }
  // An elementwise op on tiles must have a result, so text without one gets a result that it never names.
  if (result_types.empty()) result_types.push_back(site.type_of(shape, site.builder.getI32Type()));
  const std::string text = renumber(site, ptx, registers, types.size() == 0 ? pack : 0);
  auto op = site.create<tile::InlinePtxOp>(result_types, text, values, is_pure && types.size() != 0, pack);
  for (auto [i, type] : llvm::enumerate(types)) results[i] = site.result(op.getResult(i), type);
}

}  // namespace tw
