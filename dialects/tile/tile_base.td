#ifndef TW_TILE_BASE_TD
#define TW_TILE_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let cppNamespace = "::tw::tile";
  let summary = "What a kernel computes, with no word on which thread does it";
  let description = [{
    A kernel is one `func.func` whose arguments are scalars and pointers. A tile is a tensor of static shape and rank
    1 or more; a scalar is a value of the bare element type. Elementwise work is `arith` and `math`, and control
    flow is `scf.for` (on `i64`, with a positive step), `scf.while` and `scf.if`. No op broadcasts implicitly.

    Where `arith` leaves a result undefined, a kernel does not:

    | Case | Result |
    |---|---|
    | `x / 0`, `x % 0` | all bits set, `x` |
    | lowest signed value `/ -1`, `% -1` | itself, 0 |
    | shift by the width or more, the amount read as unsigned | 0, or the sign for `shrsi` |
    | `fptosi`, `fptoui` out of range | saturates; NaN gives 0 |
    | `maxnumf`, `minnumf`, `maximumf`, `minimumf` of zeros | -0 is less than +0 |

    `fastmath<afn>` on a `math` op or `arith.divf` asks for the approximate form. fp8 values have no arithmetic: they
    are moved, selected, bit-cast, converted by `tile.convert` and multiplied by `tile.dot`. `math` ops and division
    of f16 and bf16 compute in f32 and round once more.
  }];
  let useDefaultTypePrinterParser = 1;
  let hasConstantMaterializer = 1;
  let dependentDialects = ["::mlir::arith::ArithDialect"];
}

def Tile_Pointer : TypeDef<Tile_Dialect, "Pointer"> {
  let mnemonic = "ptr";
  let summary = "address in global memory";
}

class Tile_Of<list<Type> elements> : StaticShapeTensorOf<elements>;
class Tile_OrScalar<Type element> : AnyTypeOf<[element, Tile_Of<[element]>]>;

def Tile_Number : AnyTypeOf<[I8, I16, I32, I64, AnyFloat]>;
def Tile_Element : AnyTypeOf<[I1, Tile_Number, Tile_Pointer]>;
def Tile_Tile : Tile_Of<[Tile_Element]>;
def Tile_Any : Tile_OrScalar<Tile_Element>;
def Tile_Numbers : Tile_OrScalar<Tile_Number>;
def Tile_Pointers : Tile_OrScalar<Tile_Pointer>;
def Tile_Mask : Tile_OrScalar<I1>;

class Tile_Enum<string name, list<string> cases> : I32EnumAttr<name, name,
    !foreach(i, !range(cases), I32EnumAttrCase<cases[i], i, !tolower(cases[i])>)> {
  let cppNamespace = "::tw::tile";
}

def Tile_Cache : Tile_Enum<"Cache", ["Default", "All", "Global", "Streaming", "Volatile"]>;
def Tile_Eviction : Tile_Enum<"Eviction", ["Normal", "First", "Last"]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind", ["Add", "Min", "Max", "UMin", "UMax", "And", "Or", "Xor", "Exchange"]>;
def Tile_Order : Tile_Enum<"Order", ["Relaxed", "Acquire", "Release", "Acq_Rel"]>;
def Tile_Scope : Tile_Enum<"Scope", ["Program", "Gpu", "System"]>;
def Tile_Rounding : Tile_Enum<"Rounding", ["Nearest", "Zero", "Down", "Up"]>;

#endif
