// Calls of libdevice, inline assembly, prints and asserts.
#include <llvm/ADT/StringExtras.h>

#include "dialects/tile/math_functions.h"
#include "frontend/triton/importer.h"

namespace tw::ttir {
namespace {

using Row = std::pair<StringRef, StringRef>;

/// The functions that are one op, by their names for f64.
constexpr auto kOps = std::to_array<Row>({
    {"abs", "math.absi"},          {"acos", "math.acos"},
    {"acosh", "math.acosh"},       {"asin", "math.asin"},
    {"asinh", "math.asinh"},       {"atan", "math.atan"},
    {"atan2", "math.atan2"},       {"atanh", "math.atanh"},
    {"cbrt", "math.cbrt"},         {"ceil", "math.ceil"},
    {"clz", "math.ctlz"},          {"clzll", "math.ctlz"},
    {"copysign", "math.copysign"}, {"cos", "math.cos"},
    {"cosh", "math.cosh"},         {"erf", "math.erf"},
    {"erfc", "math.erfc"},         {"exp", "math.exp"},
    {"exp2", "math.exp2"},         {"expm1", "math.expm1"},
    {"fabs", "math.absf"},         {"floor", "math.floor"},
    {"fma", "math.fma"},           {"fmod", "arith.remf"},
    {"llabs", "math.absi"},        {"log", "math.log"},
    {"log10", "math.log10"},       {"log1p", "math.log1p"},
    {"log2", "math.log2"},         {"mul64hi", "tile.mul_high"},
    {"mulhi", "tile.mul_high"},    {"nearbyint", "math.roundeven"},
    {"popc", "math.ctpop"},        {"popcll", "math.ctpop"},
    {"pow", "math.powf"},          {"rint", "math.roundeven"},
    {"round", "math.round"},       {"rsqrt", "math.rsqrt"},
    {"sin", "math.sin"},           {"sinh", "math.sinh"},
    {"sqrt", "math.sqrt"},         {"tan", "math.tan"},
    {"tanh", "math.tanh"},         {"trunc", "math.trunc"},
});

constexpr auto kTests = std::to_array<Row>({
    {"finitef", "math.isfinite"},
    {"isfinited", "math.isfinite"},
    {"isinff", "math.isinf"},
    {"isinfd", "math.isinf"},
    {"isnanf", "math.isnan"},
    {"isnand", "math.isnan"},
});

/// The functions that are one instruction.
constexpr auto kInstructions = std::to_array<Row>({
    {"brev", "brev.b32"},
    {"brevll", "brev.b64"},
    {"byte_perm", "prmt.b32"},
    {"fast_fdividef", "div.approx.ftz.f32"},
    {"mul24", "mul24.lo.s32"},
    {"umul24", "mul24.lo.u32"},
    {"sad", "sad.s32"},
    {"usad", "sad.u32"},
    {"saturatef", "cvt.ftz.sat.f32.f32"},
    {"umulhi", "mul.hi.u32"},
    {"umul64hi", "mul.hi.u64"},
});

constexpr auto kPtxTypes = std::to_array<Row>(
    {{"float", "f32"}, {"double", "f64"}, {"int", "s32"}, {"uint", "u32"}, {"ll", "s64"}, {"ull", "u64"}});

StringRef lookUp(ArrayRef<Row> table, StringRef name) {
  const auto* found = llvm::find_if(table, [&](const Row& row) { return row.first == name; });
  return found == table.end() ? "" : found->second;
}

/// The instruction for a function with a rounding mode, such as `fadd_rz` or `float2int_rn`, or nothing.
std::string roundedInstruction(StringRef name) {
  auto [stem, mode] = name.rsplit('_');
  if (!llvm::is_contained({"rn", "rz", "ru", "rd"}, mode)) return "";
  mode = mode == "ru" ? "rp" : mode == "rd" ? "rm" : mode;
  if (const StringRef from = lookUp(kPtxTypes, stem.split('2').first), to = lookUp(kPtxTypes, stem.split('2').second);
      !from.empty() && !to.empty()) {
    const bool isExact = to == "f64" && from.ends_with("32") && from[0] == 'f';
    return fmt::format("cvt{}{}.{}.{}", isExact ? "" : "." + mode.str(), to[0] == 'f' ? "" : "i", to.str(), from.str());
  }
  if (stem == "fma" || stem == "fmaf") return fmt::format("fma.{}.{}", mode.str(), stem == "fma" ? "f64" : "ftz.f32");
  if (!llvm::is_contained({"add", "sub", "mul", "div", "rcp", "sqrt"}, stem.substr(1))) return "";
  return fmt::format("{}.{}.{}", stem.substr(1).str(), mode.str(), stem[0] == 'd' ? "f64" : "ftz.f32");
}

Value resized(Importer& in, Value value, mlir::Type type) {
  if (value.getType() == type) return value;
  return in.make(tile::bitsOf(value.getType()) < tile::bitsOf(type) ? "arith.extui" : "arith.trunci", type, value);
}

Value instruction(Importer& in, std::string text, SmallVector<Value> operands) {
  if (text == "prmt.b32" && operands.size() == 3)
    operands[2] = in.make<arith::AndIOp>(operands[2], in.integer(operands[2].getType(), 0x7777));
  text += " %0";
  for (size_t i = 1; i <= operands.size(); ++i) text += fmt::format(", %{}", i);
  return in.make<tile::InlinePtxOp>(in.resultType(), text + ";", operands, /*pure=*/true, /*pack=*/1)->getResult(0);
}

/// The functions that take a few ops. Null for any other.
Value composed(Importer& in, StringRef name, StringRef stem) {
  const Value x = in.operand(0);
  const mlir::Type type = in.resultType();
  const auto fast = [&](StringRef op, Value value) {
    Value result = in.make(op, type, value);
    result.getDefiningOp()->setAttr("fastmath",
                                    in.builder.getAttr<arith::FastMathFlagsAttr>(arith::FastMathFlags::afn));
    return result;
  };
  if (name.contains("_as_")) return in.bitcast(x, getElementTypeOrSelf(type));
  if (name.starts_with("signbit")) {
    const Value bits = in.toBits(x);
    return resized(in, in.compare(arith::CmpIPredicate::slt, bits, in.zero(bits.getType())), type);
  }
  if (name == "ffs" || name == "ffsll") {
    const Value place = in.make<arith::AddIOp>(in.make("math.cttz", x.getType(), x), in.integer(x.getType(), 1));
    return resized(in, in.select(in.compare(arith::CmpIPredicate::eq, x, in.zero(x.getType())), x, place), type);
  }
  if (stem == "llrint" || stem == "llround")
    return in.make("arith.fptosi", type, in.make(stem == "llrint" ? "math.roundeven" : "math.round", x.getType(), x));
  if (stem == "powi") return in.make("math.powf", type, {x, in.make("arith.sitofp", type, in.operand(1))});
  if (stem == "fast_pow") return fast("math.exp2", in.make<arith::MulFOp>(in.operand(1), fast("math.log2", x)));
  if (stem == "fast_exp10") return fast("math.exp2", in.make<arith::MulFOp>(x, in.constant(type, std::log2(10.0))));
  if (stem == "fast_tan") return instruction(in, "div.approx.ftz.f32", {fast("math.sin", x), fast("math.cos", x)});
  if (stem.consume_front("fast_") && !lookUp(kOps, stem).empty()) return fast(lookUp(kOps, stem), x);
  if (name == "ldexpf" || name == "scalbnf") {
    // f64 holds every such product exactly, so it is rounded once.
    const mlir::Type wide = tile::withElement(type, in.builder.getI64Type());
    const Value low = in.make<arith::MaxSIOp>(in.toIndex(in.operand(1)), in.integer(wide, -400));
    const Value exponent =
        in.make<arith::AddIOp>(in.make<arith::MinSIOp>(low, in.integer(wide, 400)), in.integer(wide, 1023));
    const Value factor = in.bitcast(in.make<arith::ShLIOp>(exponent, in.integer(wide, 52)), in.builder.getF64Type());
    return in.convertFloat(in.make<arith::MulFOp>(in.convertFloat(x, in.builder.getF64Type()), factor),
                           getElementTypeOrSelf(type));
  }
  return {};
}

void importCall(Importer& in) {
  const std::string symbol = unescape(in.op().attributes.text("symbol"));
  const StringRef name = StringRef(symbol).starts_with("__nv_") ? StringRef(symbol).drop_front(5) : "";
  const mlir::Type source = in.operand(0).getType(), type = in.resultType();
  const StringRef stem = getElementTypeOrSelf(source).isF32() && name.ends_with('f') ? name.drop_back() : name;
  if (const StringRef op = lookUp(kOps, stem); !op.empty()) {
    const Value result = in.make(op, source, in.operands());
    return in.give(stem == "exp" || stem == "fmod" ? result : resized(in, approximateAsTriton(result), type));
  }
  if (llvm::any_of(tile::kMathFunctions, [&](const auto& known) { return StringRef(known.name) == stem; }))
    return in.give({in.make<tile::MathOp>(type, stem, in.operands())});
  if (const StringRef op = lookUp(kTests, name); !op.empty())
    return in.give(resized(in, in.make(op, tile::withElement(source, in.builder.getI1Type()), in.operands()), type));
  if (const std::string text = roundedInstruction(name) + lookUp(kInstructions, name).str(); !text.empty())
    return in.give(instruction(in, text, in.operands()));
  if (const Value result = composed(in, name, stem)) return in.give(result);
  in.fail("Tilewright does not support the external function '" + symbol + "'");
}

/// The width of each register that `tile.inline_ptx` gives for these types.
SmallVector<unsigned> registersOf(mlir::TypeRange types, unsigned pack) {
  SmallVector<unsigned> widths;
  for (const mlir::Type type : types) {
    const unsigned bits = tile::bitsOf(type), width = pack > 1 ? std::max(bits, 32U) : bits == 8 ? 16 : bits;
    widths.append(llvm::divideCeil(bits * pack, width), width);
  }
  return widths;
}

/// Triton's constraints may ask for other widths than ours, or tie an input to an output. Those operands are copied.
std::string adaptAssembly(Importer& in, StringRef text, ArrayRef<unsigned> widths, size_t outputs) {
  const std::string list = unescape(in.op().attributes.text("constraints"));
  SmallVector<std::string> names;
  SmallVector<unsigned> asked;
  std::string before, after;
  for (StringRef constraint : llvm::split(list, ',')) {
    constraint = constraint.trim(" =&");
    if (constraint.empty() || constraint.starts_with('~')) continue;
    const size_t own = names.size();
    if (own == widths.size()) in.fail("this assembly has more constraints than registers");
    size_t tied = 0;
    const bool isTied = !constraint.getAsInteger(10, tied) && tied < std::min(outputs, own);
    const unsigned wanted =
        isTied ? asked[tied]
               : in.choose<unsigned>(
                     constraint,
                     {{"b", 1}, {"c", 16}, {"h", 16}, {"r", 32}, {"f", 32}, {"l", 64}, {"d", 64}, {"n", widths[own]}});
    asked.push_back(wanted);
    const std::string ours = fmt::format("%{}", own);
    names.push_back(isTied ? names[tied] : wanted == widths[own] ? ours : fmt::format("tw_operand{}", own));
    if (names.back() == ours) continue;
    if ((wanted == 1) != (widths[own] == 1))
      in.fail("in assembly, only an int1 takes the constraint 'b', and it takes no other");
    if (!isTied) before += fmt::format(".reg .b{} {};\n", wanted, names.back());
    if (own < outputs)
      after += fmt::format("\ncvt.u{}.u{} {}, {};", widths[own], wanted, ours, names.back());
    else
      before += fmt::format("cvt.u{}.u{} {}, {};\n", wanted, widths[own], names.back(), ours);
  }
  while (!text.empty()) {
    size_t number = 0;
    if (text.consume_front("$$")) {
      before += '$';
    } else if (const bool isBraced = text.starts_with("${"); text.consume_front(isBraced ? "${" : "$")) {
      if (text.consumeInteger(10, number) || number >= names.size() || (isBraced && !text.consume_front("}")))
        in.fail("this assembly names an operand that it does not have");
      before += names[number];
    } else {
      before += text[0] == '%' ? "%%" : text.take_front().str();
      text = text.drop_front();
    }
  }
  return before + after;
}

void importAssembly(Importer& in) {
  const std::string text = unescape(in.op().literal);
  const auto results = llvm::map_to_vector(in.op().resultTypes, [&](const Type& type) { return in.convert(type); });
  // Triton 3.6 has no ops for dependent launch.
  if (StringRef(text).split(';').second.trim().starts_with("//") && text.starts_with("griddepcontrol.") &&
      !results.empty()) {
    text.starts_with("griddepcontrol.wait") ? void(in.make<tile::WaitForPriorGridOp>())
                                            : void(in.make<tile::ReleaseNextGridOp>());
    return in.give(in.zero(results[0]));
  }
  const SmallVector<Value> operands = in.operands();
  const auto pack = static_cast<unsigned>(std::clamp<int64_t>(in.integer("packed_element"), 1, 64));
  SmallVector<unsigned> widths = registersOf(results, pack);
  const size_t outputs = widths.size();
  widths.append(registersOf(mlir::ValueRange(operands).getTypes(), pack));
  in.give(in.make<tile::InlinePtxOp>(results, adaptAssembly(in, text, widths, outputs), operands,
                                     in.op().attributes.text("pure") == "true", pack)
              .getResults());
}

/// The op's string as a format with no fields.
std::string messageOf(const Importer& in) {
  std::string format;
  for (const char c : unescape(in.op().literal)) format.append(c == '{' || c == '}' ? 2 : 1, c);
  return StringRef(format).ltrim().str();
}

void importPrint(Importer& in) {
  const SmallVector<int64_t> isSigned = in.op().attributes.integers("isSigned");
  const bool isHex = in.op().attributes.text("hex") == "true";
  if (in.op().operands.empty()) in.make<tile::PrintOp>(messageOf(in), mlir::ValueRange(), ArrayRef<bool>());
  for (auto [number, value] : llvm::enumerate(in.operands())) {
    const bool hasBits =
        isHex && tile::bitsOf(value.getType()) > 1 && !isa<tile::PointerType>(getElementTypeOrSelf(value));
    const bool isUnsigned = hasBits || number >= isSigned.size() || isSigned[number] == 0;
    in.make<tile::PrintOp>(messageOf(in) + (hasBits ? "{:#x}" : "{}"), hasBits ? in.toBits(value) : value,
                           ArrayRef(isUnsigned));
  }
}

constexpr auto kHandlers = std::to_array<Handler>({
    {"tt.extern_elementwise", importCall},
    {"tt.elementwise_inline_asm", importAssembly},
    {"tt.print", importPrint},
    {"tt.assert",
     [](Importer& in) { in.make<tile::AssertOp>(in.operand(0), messageOf(in), mlir::ValueRange(), ArrayRef<bool>()); }},
});

}  // namespace

bool importLibrary(Importer& importer) { return dispatch(importer, kHandlers); }

}  // namespace tw::ttir
