#include "compiler/interp/program.h"

#include <fmt/ranges.h>
#include <tilewright/error.h>

#include "dialects/tile/tile.h"

using namespace mlir;

namespace tw::interp {

void Tile::pick(const Tile& source, ArrayRef<uint32_t> indices) {
  Word* out = reset(indices.size());
  for (const uint32_t index : indices) *out++ = source.words[index];
  if (source.notes.empty()) return;
  notes.resize(indices.size());
  for (size_t i = 0; i < indices.size(); ++i) notes[i] = source.notes[indices[i]];
}

void Tile::repeat(const Tile& source, size_t count) {
  words.assign(count, source.words.front());
  notes.assign(source.notes.empty() ? 0 : count, source.noteAt(0));
}

void Tile::append(const Tile& source) {
  if (!source.notes.empty()) notes.resize(size());
  llvm::append_range(words, source.words);
  llvm::append_range(notes, source.notes);
  if (!notes.empty()) notes.resize(size());
}

SmallVector<Slot> Slots::all(ValueRange values) const {
  SmallVector<Slot> slots;
  for (const Value value : values) slots.push_back((*this)(value));
  return slots;
}

void Slots::allocate(Value value) {
  if (free_.empty()) free_.push_back(count_++);
  slots_[value] = free_.back();
  free_.pop_back();
}

void Slots::share(ValueRange values, ValueRange partners) {
  for (auto [value, slot] : llvm::zip(values, all(partners))) slots_[value] = slot;
}

void LoopWatch::see(ArrayRef<Word> words) {
  inputs = llvm::hash_combine(inputs, llvm::hash_combine_range(words.begin(), words.end()));
}

void Program::fail(Operation* op, const std::string& message, Value tile, size_t element) const {
  std::string where = fmt::format("program ({})", fmt::join(id, ", "));
  if (tile && isa<RankedTensorType>(tile.getType())) {
    SmallVector<size_t> coordinates;
    for (const int64_t extent : llvm::reverse(tile::shapeOf(tile.getType()))) {
      coordinates.insert(coordinates.begin(), element % extent);
      element /= extent;
    }
    where += fmt::format(", element [{}]", fmt::join(coordinates, ", "));
  }
  throw DeviceError(fmt::format("{}: error: {}\n  in {}", placeOf(op), message, where));
}

std::string placeOf(Operation* op) {
  for (; op != nullptr; op = op->getParentOp())
    if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
      return fmt::format("{}:{}", place.getFilename().str(), place.getLine());
  return "<unknown>";
}

void refuse(Operation* op, const std::string& message) {
  throw KernelError(fmt::format("{}: error: {}", placeOf(op), message));
}

size_t sizeOf(Value value) { return ShapedType::getNumElements(tile::shapeOf(value.getType())); }

}  // namespace tw::interp
