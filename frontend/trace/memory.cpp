#include "frontend/trace/memory.h"

#include <tilewright/language/atomic.h>

#include "frontend/trace/conversion.h"

namespace tw::tracer {
namespace {

using mlir::Value;

// The language's enums are the dialect's, in the same order.
static_assert(static_cast<int>(Cache::uncached) == static_cast<int>(tile::Cache::Volatile));
static_assert(static_cast<int>(Eviction::last) == static_cast<int>(tile::Eviction::Last));
static_assert(static_cast<int>(MemoryOrder::acq_rel) == static_cast<int>(tile::Order::Acq_Rel));
static_assert(static_cast<int>(tw::Scope::system) == static_cast<int>(tile::Scope::System));

tile::AtomicKind kind_of(detail::Atomic kind, DType type) {
  switch (kind) {
    case detail::Atomic::add:
      return tile::AtomicKind::Add;
    case detail::Atomic::min:
      return is_unsigned(type) ? tile::AtomicKind::UMin : tile::AtomicKind::Min;
    case detail::Atomic::max:
      return is_unsigned(type) ? tile::AtomicKind::UMax : tile::AtomicKind::Max;
    case detail::Atomic::bit_and:
      return tile::AtomicKind::And;
    case detail::Atomic::bit_or:
      return tile::AtomicKind::Or;
    case detail::Atomic::bit_xor:
      return tile::AtomicKind::Xor;
    case detail::Atomic::exchange:
      break;
  }
  return tile::AtomicKind::Exchange;
}

}  // namespace

mlir::Type stored_type(Site& site, Element element) {
  return site.type_of({element.dtype == DType::boolean ? DType::u8 : element.dtype});
}

Value to_stored(Site& site, Value value, Element element) {
  if (element.dtype == DType::boolean) return convert(site, value, DType::boolean, DType::u8);
  return bitcast(site, value, stored_type(site, element));
}

Value from_stored(Site& site, Value value, Element element) {
  return element.dtype == DType::boolean ? site.is_not_zero(value) : bitcast(site, value, site.type_of(element));
}

Value use_mask(Site& site, const Input& mask) { return is_plain(mask, 1) ? Value() : site.use(mask); }

}  // namespace tw::tracer

namespace tw::detail {

using mlir::Value;
using tracer::Site;

Handle build::advance(const Input& pointers, const Input& offset, std::int64_t scale, Location where) {
  Site site(where);
  Value base = site.use(pointers), elements = site.use(offset);
  site.broadcast_together("add", {&base, &elements});
  return site.result(site.create<tile::AddPtrOp>(base.getType(), base, elements, scale), pointers.element);
}

Handle build::distance(const Input& a, const Input& b, std::int64_t scale, Location where) {
  Site site(where);
  Value to = tracer::to_stored(site, site.use(a), a.element), from = tracer::to_stored(site, site.use(b), b.element);
  site.broadcast_together("subtract", {&to, &from});
  const Value bytes = site.create<mlir::arith::SubIOp>(to, from);
  return site.result(site.create<mlir::arith::DivSIOp>(bytes, site.constant(bytes.getType(), scale)), tracer::kIndex);
}

Handle build::load(const Input& pointers, const Input& mask, const Input& other, Hints hints, Location where) {
  Site site(where);
  const Element element = other.element;
  Value addresses = site.use(pointers), holds = tracer::use_mask(site, mask);
  Value fill = tracer::is_plain(other, 0) ? Value() : tracer::to_stored(site, site.use(other), element);
  site.broadcast_together("load with pointers, mask and `other` in", {&addresses, &holds, &fill});
  const mlir::Type type = tile::withElement(addresses.getType(), tracer::stored_type(site, element));
  const Value loaded = site.create<tile::LoadOp>(type, addresses, holds, holds ? fill : Value(),
                                                 tracer::cache_of(hints), tracer::eviction_of(hints));
  return site.result(tracer::from_stored(site, loaded, element), element);
}

void build::store(const Input& pointers, const Input& value, const Input& mask, Hints hints, Location where) {
  Site site(where);
  constexpr std::string_view kVerb = "store with pointers, value and mask in";
  Value addresses = site.use(pointers), holds = tracer::use_mask(site, mask);
  Value stored = tracer::to_stored(site, site.use(value), value.element);
  if (tracer::count_of(site.common_shape(kVerb, {addresses, stored, holds})) >
      tracer::count_of(site.common_shape(kVerb, {addresses, holds})))
    site.fail(
        "cannot store a tile of shape {} through pointers of shape {}\n  each element needs an address of its own",
        tracer::describe(tracer::shape_of(stored)), tracer::describe(tracer::shape_of(addresses)));
  site.broadcast_together(kVerb, {&addresses, &stored, &holds});
  site.create<tile::StoreOp>(addresses, stored, holds, tracer::cache_of(hints), tracer::eviction_of(hints));
}

Handle build::atomic(Atomic kind, const Input& pointers, const Input& value, const Input& mask, MemoryOrder order,
                     Scope scope, Location where) {
  Site site(where);
  Value addresses = site.use(pointers), holds = tracer::use_mask(site, mask);
  Value operand = tracer::to_stored(site, site.use(value), value.element);
  site.broadcast_together("update with pointers, value and mask in", {&addresses, &operand, &holds});
  const Value old =
      site.create<tile::AtomicOp>(operand.getType(), tracer::kind_of(kind, value.element.dtype), addresses, operand,
                                  holds, static_cast<tile::Order>(order), static_cast<tile::Scope>(scope));
  return site.result(tracer::from_stored(site, old, value.element), value.element);
}

Handle build::atomic_cas(const Input& pointers, const Input& expected, const Input& value, const Input& mask,
                         MemoryOrder order, Scope scope, Location where) {
  Site site(where);
  const mlir::Type bits = site.builder.getIntegerType(8 * size_of(value.element.dtype));
  Value addresses = site.use(pointers), holds = tracer::use_mask(site, mask);
  Value before = tracer::bitcast(site, site.use(expected), bits), after = tracer::bitcast(site, site.use(value), bits);
  site.broadcast_together("update with pointers, values and mask in", {&addresses, &before, &after, &holds});
  const Value old = site.create<tile::AtomicCasOp>(after.getType(), addresses, before, after, holds,
                                                   static_cast<tile::Order>(order), static_cast<tile::Scope>(scope));
  return site.result(tracer::bitcast(site, old, site.type_of(value.element)), value.element);
}

}  // namespace tw::detail
