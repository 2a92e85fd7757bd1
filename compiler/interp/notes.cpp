#include "compiler/interp/notes.h"

#include "compiler/interp/numbers.h"

using namespace mlir;

namespace tw::interp {
namespace {

/// An i32 as it would be had it been computed in 64 bits.
struct Unwrapped {
  Word asSigned, asUnsigned;

  Unwrapped(Word bits, Word note)
      : asSigned(kI32.toSigned(bits) + (note << 32)), asUnsigned(bits + (note >> 32 << 32)) {}
};

struct ShiftLeft {
  Word operator()(Word value, Word amount) const { return amount < 32 ? value << amount : 0; }
};

template <class Operator>
void trackExcess(const Tile& lhs, const Tile& rhs, Tile& out) {
  for (size_t i = 0; i < out.size(); ++i) {
    const Unwrapped a(lhs.words[i], lhs.noteAt(i)), b(rhs.words[i], rhs.noteAt(i));
    const Word signedExcess = Operator()(a.asSigned, b.asSigned) - kI32.toSigned(out.words[i]);
    const Word unsignedExcess = Operator()(a.asUnsigned, b.asUnsigned) - out.words[i];
    if ((signedExcess | unsignedExcess) >> 32 == 0) continue;
    out.notes.resize(out.size());
    out.notes[i] = signedExcess >> 32 | unsignedExcess >> 32 << 32;
  }
}

template <bool isSigned>
void markWrapped(const Tile& source, const Tile& /*unused*/, Tile& out) {
  out.notes.resize(source.notes.size());
  for (size_t i = 0; i < source.notes.size(); ++i) {
    // Types have no sign, so `u - 1` may be written `u + 0xffffffff`: either reading may justify an unsigned result.
    const Unwrapped exact(source.words[i], source.notes[i]);
    const bool kept = out.words[i] == exact.asSigned || (!isSigned && out.words[i] == exact.asUnsigned);
    out.notes[i] = kept ? 0 : kWrapped;
  }
}

void inherit(const Tile& lhs, const Tile& rhs, Tile& out) {
  out.notes = lhs.notes;
  if (rhs.notes.empty()) return;
  out.notes.resize(out.size());
  for (size_t i = 0; i < out.size(); ++i) out.notes[i] |= rhs.notes[i];
}

}  // namespace

NoteRule noteRuleFor(Operation* op) {
  const unsigned from = Format::of(op->getOperand(0)).bits, to = Format::of(op->getResult(0)).bits;
  if (to == 64 && isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp, tile::AddPtrOp>(op)) return inherit;
  if (from != 32) return nullptr;
  if (isa<arith::ExtSIOp>(op)) return markWrapped<true>;
  if (isa<arith::ExtUIOp>(op)) return markWrapped<false>;
  if (isa<arith::AddIOp>(op)) return trackExcess<std::plus<>>;
  if (isa<arith::SubIOp>(op)) return trackExcess<std::minus<>>;
  if (isa<arith::MulIOp>(op)) return trackExcess<std::multiplies<>>;
  if (isa<arith::ShLIOp>(op)) return trackExcess<ShiftLeft>;
  return nullptr;
}

}  // namespace tw::interp
