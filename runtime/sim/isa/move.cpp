// mov, and the instructions that turn one kind of address into another.

#include "runtime/sim/isa/instructions.h"
#include "runtime/sim/isa/lane_loops.h"
#include "runtime/sim/run/cluster.h"

namespace tw::sim {
namespace {

using enum Type;

Type part_type(Decoder& d, Type whole, size_t parts) {
  if (is_untyped(whole) && (parts == 2 || parts == 4))
    for (Type part : {B8, B16, B32, B64})
      if (bits_of(part) * parts == static_cast<size_t>(bits_of(whole))) return part;
  d.fail("the vector does not fill the type");
}

void emit_pack(Decoder& d, Type type) {
  size_t count = d.operand(1).elements.size();
  int bits = bits_of(part_type(d, type, count));
  std::vector<Row> parts = d.sources(1, part_type(d, type, count), count);
  for (; bits < 32 && parts.size() > 1; bits *= 2) {
    for (size_t i = 0; i < parts.size() / 2; ++i)
      parts[i] = d.compute(loop_of([](Word low, Word high, Word n) { return (low & ((1U << n) - 1)) | high << n; }),
                           parts[2 * i], parts[2 * i + 1], d.constant(bits));
    parts.resize(parts.size() / 2);
  }
  for (size_t i = 0; i < parts.size(); ++i) d.emit_move(d.result(0, type) + i * bits / 32, parts[i], bits);
}

void emit_unpack(Decoder& d, Type type) {
  size_t count = d.operand(0).elements.size();
  int bits = bits_of(part_type(d, type, count));
  Row whole = d.source(1, type);
  int start = 0;
  for (Row part : d.results(0, part_type(d, type, count), count)) {
    if (start % 32 == 0) {
      d.emit_move(part, whole + start / 32, bits);
    } else {
      d.emit(loop_of([](Word a, Word n) { return a >> n; }), part, whole + start / 32, d.constant(start % 32));
    }
    start += bits;
  }
}

void decode_move(Decoder& d) {
  Type type = d.take_type({Pred, B16, B32, B64, B128, U16, U32, U64, S16, S32, S64, F32, F64});
  auto is_vector = [&](size_t i) {
    return d.operand(i).kind == Operand::Kind::Vector && d.operand(i).elements.size() > 1;
  };
  if (is_vector(0)) {
    emit_unpack(d, type);
  } else if (is_vector(1)) {
    emit_pack(d, type);
  } else if (type == Pred && d.operand(1).is_special && d.operand(1).name == "%is_explicit_cluster") {
    // The one special register that is a predicate, which `source` would refuse for its width.
    d.emit_move(d.result(0, type), d.operand(1).row);
  } else {
    d.emit_move(d.result(0, type), d.source(1, type), bits_of(type));
  }
  d.site().may_use_wgmma_registers = true;
}

void decode_convert_address(Decoder& d) {
  bool from_generic = d.take("to");
  Space space = d.take_space();
  if (space == Space::Generic) d.fail_unknown();
  d.take_type({U64});
  if (d.operand(1).kind == Operand::Kind::Variable && space == Space::Parameter) space = d.operand(1).placement.space;
  d.emit(loop_of([](uint64_t a, uint64_t b) { return a + b; }), d.result(0, U64), d.source(1, U64),
         d.constant(from_generic ? 0 - generic_base(space) : generic_base(space)));
}

void decode_is_in_space(Decoder& d) {
  Space space = d.take_space();
  if (space == Space::Generic || space == Space::Constant) d.fail_unknown();
  d.emit([space, result = d.result(0, Pred), source = d.source(1, U64)](Warp& warp, Mask mask) {
    for (int lane : each_lane(mask)) {
      uint64_t address = warp.get_bits(source, lane, 64);
      Space actual = space_of_generic(address);
      bool is_own =
          actual == Space::ClusterShared && static_cast<Word>(address) >> kSharedRankShift == warp.program.rank;
      warp[result][lane] = space == actual || (space == Space::Shared && is_own) ? 1 : 0;
    }
  });
}

Type take_cluster_address_type(Decoder& d) {
  d.need_sm(90);
  d.take("shared::cluster");
  return d.take_type({U32, U64});
}

void decode_map_address(Decoder& d) {
  Type type = take_cluster_address_type(d);
  d.emit_scalar(type, {type, U32}, [](uint64_t address, uint64_t rank, uint64_t, uint64_t) {
    return address >> 32 << 32 | std::min<uint64_t>(rank, 0xff) << kSharedRankShift | shared_offset(address);
  });
}

void decode_rank_of_address(Decoder& d) {
  Type type = take_cluster_address_type(d);
  d.emit(loop_of([](Word address) { return address >> kSharedRankShift; }), d.result(0, U32), d.source(1, type));
}

}  // namespace

void add_move_instructions(InstructionTable& table) {
  table.add({"mov"}, decode_move);
  table.add({"cvta"}, decode_convert_address);
  table.add({"isspacep"}, decode_is_in_space);
  table.add({"mapa"}, decode_map_address);
  table.add({"getctarank"}, decode_rank_of_address);
}

}  // namespace tw::sim
