include "dialects/tile/tile_base.td"
include "mlir/Interfaces/ControlFlowInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tile_Op<string mnemonic, list<Trait> traits = []> : Op<Tile_Dialect, mnemonic, traits>;
class Tile_ElementwiseOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, !listconcat(traits, [Pure, Elementwise])>;

class Tile_Like<string from, string to, string element> : OptionalTypesMatchWith<
    to # " has the shape of " # from, from, to, "::tw::tile::withElement($_self, " # element # ")">;
class Tile_MaskLike<string from> : Tile_Like<from, "mask", "::mlir::IntegerType::get($_self.getContext(), 1)">;
class Tile_PointersLike<string from> : Tile_Like<from, "pointers", "::tw::tile::PointerType::get($_self.getContext())">;

// ---- The grid

def Tile_ProgramIdOp : Tile_Op<"program_id", [Pure]> {
  let summary = "This program's place along one axis of the grid";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$axis attr-dict";
}

def Tile_NumProgramsOp : Tile_Op<"num_programs", [Pure]> {
  let summary = "The size of the grid along one axis";
  let arguments = (ins ConfinedAttr<I32Attr, [IntNonNegative, IntMaxValue<2>]>:$axis);
  let results = (outs I64:$result);
  let assemblyFormat = "$axis attr-dict";
}

// ---- Shapes

def Tile_ArangeOp : Tile_Op<"arange", [Pure]> {
  let summary = "Each element is its own coordinate along `axis`";
  let arguments = (ins DefaultValuedAttr<I32Attr, "0">:$axis);
  let results = (outs Tile_Of<[I64]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SplatOp : Tile_Op<"splat", [Pure,
    TypesMatchWith<"source is an element", "result", "source", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "A tile of one scalar";
  let arguments = (ins Tile_Element:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
  let hasFolder = 1;
}

def Tile_ItemOp : Tile_Op<"item", [Pure,
    TypesMatchWith<"result is an element", "source", "result", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "The scalar in a tile of one element";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Element:$result);
  let assemblyFormat = "$source attr-dict `:` type($source)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

class Tile_ShapeOp<string mnemonic> : Tile_Op<mnemonic, [Pure, SameOperandsAndResultElementType]> {
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
  let hasFolder = 1;
}

def Tile_BroadcastOp : Tile_ShapeOp<"broadcast"> {
  let summary = "Repeats dimensions of extent 1; the rank stays";
}

def Tile_ReshapeOp : Tile_ShapeOp<"reshape"> {
  let summary = "The same elements in row-major order, in another shape";
}

def Tile_PermuteOp : Tile_ShapeOp<"permute"> {
  let summary = "Dimension `d` of the result is dimension `order[d]` of the source";
  let arguments = (ins Tile_Tile:$source, DenseI64ArrayAttr:$order);
  let assemblyFormat = "$source $order attr-dict `:` type($source) `->` type($result)";
}

def Tile_SliceOp : Tile_ShapeOp<"slice"> {
  let summary = "Coordinate `i` along `axis` is `start + i * step` of the source; a step of -1 flips";
  let arguments = (ins Tile_Tile:$source, I32Attr:$axis, SI64Attr:$start, SI64Attr:$step);
  let assemblyFormat = "$source `axis` $axis `start` $start `step` $step attr-dict `:` type($source) `->` type($result)";
}

def Tile_ConcatOp : Tile_Op<"concat", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Two tiles end to end along `axis`";
  let arguments = (ins Tile_Tile:$lhs, Tile_Tile:$rhs, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$lhs `,` $rhs `axis` $axis attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather", [Pure, AllElementTypesMatch<["source", "result"]>,
    Tile_Like<"result", "indices", "::mlir::IntegerType::get($_self.getContext(), 64)">]> {
  let summary = "Picks along `axis` by run-time indices, which are clamped to the source's extent";
  let description = "The indices have the source's extents in every other dimension.";
  let arguments = (ins Tile_Tile:$source, Tile_Of<[I64]>:$indices, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source `[` $indices `]` `axis` $axis attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

// ---- Elementwise ops that `arith` and `math` lack

def Tile_AddPtrOp : Tile_ElementwiseOp<"add_ptr", [AllTypesMatch<["base", "result"]>,
    Tile_Like<"result", "offset", "::mlir::IntegerType::get($_self.getContext(), 64)">]> {
  let summary = "`base` plus `offset * scale` bytes";
  let arguments = (ins Tile_Pointers:$base, Tile_OrScalar<I64>:$offset, I64Attr:$scale);
  let results = (outs Tile_Pointers:$result);
  let assemblyFormat = "$base `,` $offset `scale` $scale attr-dict `:` type($result)";
}

def Tile_PtrToIntOp : Tile_ElementwiseOp<"ptr_to_int", [Tile_PointersLike<"result">]> {
  let summary = "An address as a number";
  let arguments = (ins Tile_Pointers:$pointers);
  let results = (outs Tile_OrScalar<I64>:$result);
  let assemblyFormat = "$pointers attr-dict `:` type($result)";
}

def Tile_IntToPtrOp : Tile_ElementwiseOp<"int_to_ptr", [Tile_PointersLike<"source">]> {
  let summary = "A number as an address, which may point anywhere";
  let arguments = (ins Tile_OrScalar<I64>:$source);
  let results = (outs Tile_Pointers:$pointers);
  let assemblyFormat = "$source attr-dict `:` type($source)";
}

def Tile_ConvertOp : Tile_ElementwiseOp<"convert"> {
  let summary = "Converts between any two float types, rounding once";
  let description = [{
    The way to and from fp8, between f16 and bf16, and to round other than to nearest even. To fp8 it rounds to
    nearest only, and saturates, infinity included; NaN stays NaN.
  }];
  let arguments = (ins Tile_OrScalar<AnyFloat>:$source,
                   DefaultValuedAttr<Tile_Rounding, "Rounding::Nearest">:$rounding);
  let results = (outs Tile_OrScalar<AnyFloat>:$result);
  let assemblyFormat = "$source (`round` $rounding^)? attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tile_MathOp : Tile_ElementwiseOp<"math", [SameOperandsAndResultType]> {
  let summary = "A function of libdevice that the `math` dialect lacks, by its f64 name, such as \"erfinv\"";
  let description = "dialects/tile/math_functions.h lists them.";
  let arguments = (ins StrAttr:$function, Variadic<Tile_OrScalar<AnyTypeOf<[F16, BF16, F32, F64]>>>:$arguments);
  let results = (outs Tile_OrScalar<AnyFloat>:$result);
  let assemblyFormat = "$function `(` $arguments `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_MulHighOp : Tile_ElementwiseOp<"mul_high", [SameOperandsAndResultType]> {
  let summary = "The high half of a product";
  let arguments = (ins Tile_OrScalar<AnyTypeOf<[I32, I64]>>:$lhs, Tile_Numbers:$rhs, UnitAttr:$isUnsigned);
  let results = (outs Tile_Numbers:$result);
  let assemblyFormat = "(`unsigned` $isUnsigned^)? $lhs `,` $rhs attr-dict `:` type($result)";
}

def Tile_Dp4aOp : Tile_ElementwiseOp<"dp4a", [SameOperandsAndResultType]> {
  let summary = "`acc` plus the dot product of the four bytes of `lhs` and of `rhs`";
  let arguments = (ins Tile_OrScalar<I32>:$lhs, Tile_OrScalar<I32>:$rhs, Tile_OrScalar<I32>:$acc,
                   UnitAttr:$lhsUnsigned, UnitAttr:$rhsUnsigned);
  let results = (outs Tile_OrScalar<I32>:$result);
  let assemblyFormat = "$lhs `,` $rhs `,` $acc attr-dict `:` type($result)";
}

def Tile_AssumeOp : Tile_ElementwiseOp<"assume", [SameOperandsAndResultType]> {
  let summary = "Its operand, with a promise that the interpreter checks";
  let description = [{
    Every element is a multiple of `divisor` (in bytes for a pointer), and, read as signed, lies in `[min, max]`.
  }];
  let arguments = (ins Tile_OrScalar<AnyTypeOf<[AnySignlessInteger, Tile_Pointer]>>:$source,
                   DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$divisor,
                   OptionalAttr<SI64Attr>:$min, OptionalAttr<SI64Attr>:$max);
  let results = (outs Tile_Any:$result);
  let assemblyFormat = "$source attr-dict `:` type($result)";
}

def Tile_InlinePtxOp : Tile_Op<"inline_ptx", [Elementwise, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "PTX run on each element";
  let description = [{
    `%0`, `%1`, ... name the results and then the operands, each in a register of its width: a predicate for `i1`,
    and 16 bits for 8-bit types. With `pack` = n, one run takes n elements of each operand and gives n of each
    result, packed into as few 32-bit registers as hold them (64-bit elements keep a register each); which elements
    go together is not stated. Text that is not `pure` runs once for each element.
  }];
  let arguments = (ins StrAttr:$text, Variadic<Tile_Any>:$arguments, UnitAttr:$pure,
                   DefaultValuedAttr<ConfinedAttr<I32Attr, [IntPositive, IntMaxValue<16>]>, "1">:$pack);
  let results = (outs Variadic<Tile_Any>:$results);
  let assemblyFormat = "$text `(` $arguments `)` attr-dict `:` functional-type($arguments, $results)";
}

// ---- Memory. Every element lies at a multiple of its size.

defvar Tile_Hints = (ins DefaultValuedAttr<Tile_Cache, "Cache::Default">:$cache,
                         DefaultValuedAttr<Tile_Eviction, "Eviction::Normal">:$eviction);
class Tile_HintsThenType<string value> {
  string text = "(`cache` $cache^)? (`evict` $eviction^)? attr-dict `:` type(" # value # ")";
}

def Tile_LoadOp : Tile_Op<"load", [AttrSizedOperandSegments, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>,
    Tile_PointersLike<"result">, Tile_MaskLike<"result">,
    OptionalTypesMatchWith<"other has the result's type", "result", "other", "$_self">]> {
  let summary = "Loads where the mask holds, and gives `other`, or zero, elsewhere";
  let arguments = !con((ins Tile_Pointers:$pointers, Optional<Tile_Mask>:$mask, Optional<Tile_Numbers>:$other),
                       Tile_Hints);
  let results = (outs Tile_Numbers:$result);
  let assemblyFormat = !strconcat("$pointers (`if` $mask^)? (`else` $other^)?", Tile_HintsThenType<"$result">.text);
}

def Tile_StoreOp : Tile_Op<"store", [MemoryEffects<[MemWrite]>, Tile_PointersLike<"value">, Tile_MaskLike<"value">]> {
  let summary = "Stores where the mask holds; of elements with one address, any one wins";
  let arguments = !con((ins Tile_Pointers:$pointers, Tile_Numbers:$value, Optional<Tile_Mask>:$mask), Tile_Hints);
  let assemblyFormat = !strconcat("$pointers `,` $value (`if` $mask^)?", Tile_HintsThenType<"$value">.text);
}

defvar Tile_View = (ins Tile_Pointer:$base, Variadic<I64>:$sizes, Variadic<I64>:$strides, Variadic<I64>:$offsets);
defvar Tile_ViewFormat = "$base `sizes` `[` $sizes `]` `strides` `[` $strides `]` `at` `[` $offsets `]`";

def Tile_ViewPlaceOp : Tile_ElementwiseOp<"view_place"> {
  let summary = "`place`, by which a view's base has moved; nothing is touched through it unless `0 <= place < size`";
  let arguments = (ins I64:$place, I64:$size);
  let results = (outs I64:$result);
  let assemblyFormat = "$place `of` $size attr-dict";
}

def Tile_LoadViewOp : Tile_Op<"load_view", [AttrSizedOperandSegments, MemoryEffects<[MemRead]>,
    OptionalTypesMatchWith<"fill is an element", "result", "fill", "::mlir::getElementTypeOrSelf($_self)">]> {
  let summary = "Loads a box of a strided array, with `fill`, or zero, outside `[0, size)`; strides count elements";
  let arguments = !con(Tile_View, (ins Optional<Tile_Number>:$fill), Tile_Hints);
  let results = (outs Tile_Of<[Tile_Number]>:$result);
  let assemblyFormat = !strconcat(Tile_ViewFormat, "(`else` $fill^)?", Tile_HintsThenType<"$result">.text);
  let hasVerifier = 1;
}

def Tile_StoreViewOp : Tile_Op<"store_view", [SameVariadicOperandSize, MemoryEffects<[MemWrite]>]> {
  let summary = "Stores the part of a box that lies inside a strided array";
  let arguments = !con((ins Tile_Of<[Tile_Number]>:$value), Tile_View, Tile_Hints);
  let assemblyFormat = !strconcat("$value `,`", Tile_ViewFormat, Tile_HintsThenType<"$value">.text);
  let hasVerifier = 1;
}

def Tile_AtomicOp : Tile_Op<"atomic", [MemoryEffects<[MemRead, MemWrite]>, AllTypesMatch<["value", "result"]>,
    Tile_PointersLike<"result">, Tile_MaskLike<"result">]> {
  let summary = "Updates each element once, and gives the old value, or zero where masked";
  let description = [{
    Takes `i32` and `i64` for every kind; `f32` and `f64` for `add`, `min`, `max` and `exchange`; f16 and bf16 for
    `add`. Float `min` and `max` order -0 below +0 and ignore a NaN operand. A release covers the whole program's
    earlier accesses, and an acquire its later ones.
  }];
  let arguments = (ins Tile_AtomicKind:$kind, Tile_Pointers:$pointers, Tile_Numbers:$value, Optional<Tile_Mask>:$mask,
                   Tile_Order:$order, Tile_Scope:$scope);
  let results = (outs Tile_Numbers:$result);
  let assemblyFormat = "$kind $order $scope $pointers `,` $value (`if` $mask^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_AtomicCasOp : Tile_Op<"atomic_cas", [MemoryEffects<[MemRead, MemWrite]>,
    AllTypesMatch<["expected", "value", "result"]>, Tile_PointersLike<"result">, Tile_MaskLike<"result">]> {
  let summary = "Stores `value` where memory holds `expected`, and gives the old value, or zero where masked";
  let arguments = (ins Tile_Pointers:$pointers, Tile_OrScalar<AnyTypeOf<[I16, I32, I64]>>:$expected,
                   Tile_Numbers:$value, Optional<Tile_Mask>:$mask, Tile_Order:$order, Tile_Scope:$scope);
  let results = (outs Tile_Numbers:$result);
  let assemblyFormat = "$order $scope $pointers `,` $expected `,` $value (`if` $mask^)? attr-dict `:` type($result)";
}

def Tile_BarrierOp : Tile_Op<"barrier", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Orders all of this program's earlier accesses before all of its later ones";
  let assemblyFormat = "attr-dict";
}

def Tile_WaitForPriorGridOp : Tile_Op<"wait_for_prior_grid", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Waits until the launch before this one has finished and its stores are visible";
  let assemblyFormat = "attr-dict";
}

def Tile_ReleaseNextGridOp : Tile_Op<"release_next_grid", [MemoryEffects<[MemWrite]>]> {
  let summary = "Lets a dependent launch start, once every program has said so or finished";
  let assemblyFormat = "attr-dict";
}

// ---- Across elements

def Tile_DotOp : Tile_Op<"dot", [Pure, AllTypesMatch<["acc", "result"]>]> {
  let summary = "`acc + lhs * rhs` for [M, K] by [K, N], or a batch of them, summed in any order";
  let description = [{
    | Operands | Accumulator |
    |---|---|
    | both f16, both bf16, both f32, or any two fp8 types | f32 |
    | both f64 | f64 |
    | both `i8`, each signed unless marked | `i32` |

    With `tf32`, f32 operands keep their top 19 bits, cut toward zero. fp8 sums may keep fewer bits than f32
    within each 128 of K, and with `fastAccumulate` throughout.
  }];
  let arguments = (ins Tile_Of<[Tile_Number]>:$lhs, Tile_Of<[Tile_Number]>:$rhs, Tile_Of<[F32, F64, I32]>:$acc,
                   UnitAttr:$tf32, UnitAttr:$fastAccumulate, UnitAttr:$lhsUnsigned, UnitAttr:$rhsUnsigned);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$lhs `,` $rhs `,` $acc attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
  let hasVerifier = 1;
}

class Tile_CombiningOp<string mnemonic> : Tile_Op<mnemonic, [RecursiveMemoryEffects, SingleBlock, SameOperandsShape]> {
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let hasRegionVerifier = 1;
}

def Tile_ReduceOp : Tile_CombiningOp<"reduce"> {
  let summary = "Combines n tiles along `axes`, in any order; the results keep those axes, with extent 1";
  let description = [{
    The combiner takes n scalars and n more, and yields n. It holds elementwise ops only, may use scalars from
    outside, and must be associative and commutative.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$sources `axes` $axes attr-dict `:` type($sources) `->` type($results) $combiner";
}

def Tile_ScanOp : Tile_CombiningOp<"scan"> {
  let summary = "Inclusive scan of n tiles along `axis`";
  let description = [{
    The combiner is as for `tile.reduce`, but need not be commutative: its first n arguments come earlier in the scan.
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, I32Attr:$axis, UnitAttr:$reverse);
  let assemblyFormat = [{
    $sources `axis` $axis (`reverse` $reverse^)? attr-dict `:` type($sources) `->` type($results) $combiner
  }];
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, ReturnLike]> {
  let summary = "Ends a combiner";
  let arguments = (ins Variadic<Tile_Element>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Tile_HistogramOp : Tile_Op<"histogram", [Pure]> {
  let summary = "Element `b` counts the elements that equal `b`; others are not counted";
  let arguments = (ins Tile_Of<[I32]>:$source);
  let results = (outs 1DTensorOf<[I32]>:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

// ---- Control and debugging

def Tile_ExitOp : Tile_Op<"exit", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "Ends this program; what follows it in its block does not run";
  let assemblyFormat = "attr-dict";
}

def Tile_PrintOp : Tile_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Prints a line for each element, in fmt's syntax; the values have one shape";
  let arguments = (ins StrAttr:$format, Variadic<Tile_Any>:$values, DenseBoolArrayAttr:$isUnsigned);
  let assemblyFormat = "$format `(` $values `)` `unsigned` $isUnsigned attr-dict (`:` type($values)^)?";
}

def Tile_AssertOp : Tile_Op<"assert", [MemoryEffects<[MemRead, MemWrite]>]> {
  let summary = "If any element is false, reports the message as `tile.print` would, and ends this program";
  let arguments = (ins Tile_Mask:$condition, StrAttr:$format, Variadic<Tile_Any>:$values,
                   DenseBoolArrayAttr:$isUnsigned);
  let assemblyFormat = [{
    $condition `:` type($condition) `,` $format `(` $values `)` `unsigned` $isUnsigned attr-dict (`:` type($values)^)?
  }];
}
