#pragma once

#include <unordered_map>

#include "runtime/sim/parse/decoder.h"

namespace tw::sim {

/// Which function decodes each opcode. Each family of instructions adds its own.
class InstructionTable {
 public:
  using Decode = void (*)(Decoder&);
  /// Opcodes such as `add` belong to several families, told apart by their type.
  enum Types : uint8_t { kAny, kF32OrF64, kF16OrBF16 };

  void add(std::initializer_list<std::string_view> names, Decode decode, Types types = kAny);
  Decode find(const Decoder& decoder) const;

 private:
  std::unordered_map<std::string_view, std::array<Decode, 3>> decoders_;
};

void add_integer_instructions(InstructionTable& table);
void add_bit_instructions(InstructionTable& table);
void add_float_instructions(InstructionTable& table);
void add_half_instructions(InstructionTable& table);
void add_compare_instructions(InstructionTable& table);
void add_convert_instructions(InstructionTable& table);
void add_move_instructions(InstructionTable& table);
void add_load_store_instructions(InstructionTable& table);
void add_atomic_instructions(InstructionTable& table);
void add_control_instructions(InstructionTable& table);
void add_warp_instructions(InstructionTable& table);
void add_barrier_instructions(InstructionTable& table);
void add_copy_instructions(InstructionTable& table);
void add_matrix_move_instructions(InstructionTable& table);
void add_mma_instructions(InstructionTable& table);
void add_mbarrier_instructions(InstructionTable& table);
void add_wgmma_instructions(InstructionTable& table);

/// cp.async.bulk and cp.reduce.async.bulk, which share their opcode with cp.async.
void decode_bulk_copy(Decoder& d);

/// The body of a function that the driver supplies, given where a call's arguments and result are; or null.
Action system_call(std::string_view name, const std::vector<Placement>& arguments,
                   const std::vector<Placement>& results);

void decode_instruction(Decoder& decoder);

}  // namespace tw::sim
