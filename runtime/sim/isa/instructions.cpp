#include "runtime/sim/isa/instructions.h"

namespace tw::sim {

void InstructionTable::add(std::initializer_list<std::string_view> names, Decode decode, Types types) {
  for (std::string_view name : names) decoders_[name][types] = decode;
}

InstructionTable::Decode InstructionTable::find(const Decoder& decoder) const {
  auto row = decoders_.find(decoder.name());
  if (row == decoders_.end()) return nullptr;
  const auto& [any, real, half] = row->second;
  if (real == nullptr && half == nullptr) return any;
  Type type = element_of(decoder.peek_type().value_or(Type::B32));
  if (type == Type::F32 || type == Type::F64) return real;
  return type == Type::F16 || type == Type::BF16 ? half : any;
}

void decode_instruction(Decoder& decoder) {
  static const InstructionTable table = [] {
    InstructionTable all;
    for (auto add :
         {add_integer_instructions, add_bit_instructions, add_float_instructions, add_half_instructions,
          add_compare_instructions, add_convert_instructions, add_move_instructions, add_load_store_instructions,
          add_atomic_instructions, add_control_instructions, add_warp_instructions, add_barrier_instructions,
          add_copy_instructions, add_matrix_move_instructions, add_mma_instructions, add_mbarrier_instructions,
          add_wgmma_instructions})
      add(all);
    return all;
  }();
  InstructionTable::Decode decode = table.find(decoder);
  if (decode == nullptr) decoder.fail_unknown();
  decode(decoder);
}

}  // namespace tw::sim
