include "dialects/tgpu/tgpu_base.td"
include "dialects/tile/tile_base.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class Tgpu_Op<string mnemonic, list<Trait> traits = []> : Op<Tgpu_Dialect, mnemonic, traits>;
defvar Tgpu_Touches = MemoryEffects<[MemRead, MemWrite]>;

// ---- Masks

def Tgpu_InBoundsOp : Tgpu_Op<"in_bounds", [Pure]> {
  let summary = "False in the layout's padding along `dims`";
  let arguments = (ins DenseI64ArrayAttr:$dims);
  let results = (outs Tile_Of<[I1]>:$result);
  let assemblyFormat = "$dims attr-dict `:` type($result)";
}

def Tgpu_IsOwnerOp : Tgpu_Op<"is_owner", [Pure]> {
  let summary = "True in one of the threads that hold an element";
  let results = (outs Tile_Of<[I1]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

// ---- Between registers

def Tgpu_ConvertOp : Tgpu_Op<"convert", [Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "The same tile in another layout, by a means not yet chosen";
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tgpu_MoveOp : Tgpu_Op<"move", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Element `p` is element `map(p)` of the source, which its own thread holds or, with `shuffle`, its warp";
  let description = "Where `map(p)` is outside the source, the element is arbitrary.";
  let arguments = (ins Tile_Tile:$source, AffineMapAttr:$map, UnitAttr:$shuffle);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "(`shuffle` $shuffle^)? $source `by` $map attr-dict `:` type($source) `->` type($result)";
}

def Tgpu_WarpReduceOp : Tgpu_Op<"warp_reduce", [RecursiveMemoryEffects, SingleBlock, SameOperandsShape]> {
  let summary = "Combines what each warp holds along `axes`, in registers and then by shuffles, padding included";
  let description = "The results have one element along the first axis for each warp that is spread along the axes.";
  let arguments = (ins Variadic<Tile_Tile>:$sources, DenseI64ArrayAttr:$axes);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$sources `axes` $axes attr-dict `:` type($sources) `->` type($results) $combiner";
}

def Tgpu_ScanOp : Tgpu_Op<"scan", [Tgpu_Touches, SingleBlock, AttrSizedOperandSegments]> {
  let summary = "`tile.scan`, padding included. Warps pass their totals through `scratch`, with barriers of its own";
  let arguments = (ins Variadic<Tile_Tile>:$sources, Variadic<Tgpu_Buffer>:$scratch, I32Attr:$axis, UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $sources `axis` $axis (`reverse` $reverse^)? (`through` $scratch^ `:` type($scratch))? attr-dict
    `:` type($sources) `->` type($results) $combiner
  }];
}

// ---- Shared memory

def Tgpu_AllocOp : Tgpu_Op<"alloc", [MemoryEffects<[MemAlloc]>]> {
  let summary = "Shared memory that lives until its last use";
  let arguments = (ins OptionalAttr<I64Attr>:$offset);
  let results = (outs Tgpu_Buffer:$result);
  let assemblyFormat = "(`at` $offset^)? attr-dict `:` qualified(type($result))";
}

def Tgpu_SlotOp : Tgpu_Op<"slot", [Pure, TypesMatchWith<"result is one slot", "ring", "result",
    "::mlir::cast<::tw::tgpu::BufferType>($_self).withSlots(1)">]> {
  let summary = "One slot of a ring";
  let arguments = (ins Tgpu_Buffer:$ring, I32:$index);
  let results = (outs Tgpu_Buffer:$result);
  let assemblyFormat = "$ring `[` $index `]` attr-dict `:` qualified(type($ring))";
}

def Tgpu_ReinterpretOp : Tgpu_Op<"reinterpret", [Pure]> {
  let summary = "The same bytes under another type, which is how a buffer is transposed";
  let arguments = (ins Tgpu_Buffer:$source);
  let results = (outs Tgpu_Buffer:$result);
  let assemblyFormat = "$source attr-dict `:` qualified(type($source)) `->` qualified(type($result))";
  let hasVerifier = 1;
}

def Tgpu_ClearOp : Tgpu_Op<"clear", [MemoryEffects<[MemWrite]>]> {
  let summary = "Fills every slot of a buffer with zeros";
  let arguments = (ins Tgpu_Buffer:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer))";
}

def Tgpu_WriteOp : Tgpu_Op<"write", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes a tile, from the owner of each element, to the low corner of a buffer";
  let description = "With an `origin`, writes just the part of the tile that starts there and that the buffer holds.";
  let arguments = (ins Tile_Tile:$value, Tgpu_Buffer:$buffer, OptionalAttr<DenseI64ArrayAttr>:$origin);
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "::mlir::Value":$buffer), [{
    build($_builder, $_state, value, buffer, nullptr);
  }]>];
  let assemblyFormat = "$value (`from` $origin^)? `,` $buffer attr-dict `:` type($value) `,` qualified(type($buffer))";
  let hasVerifier = 1;
}

def Tgpu_ReadOp : Tgpu_Op<"read", [MemoryEffects<[MemRead]>,
    OptionalTypesMatchWith<"other has the result's type", "result", "other", "$_self">]> {
  let summary = "Element `p` is element `map(p)` of a buffer; if there is none, that of `other`, or arbitrary";
  let arguments = (ins Tgpu_Buffer:$buffer, AffineMapAttr:$map, Optional<Tile_Tile>:$other);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$buffer `by` $map (`else` $other^)? attr-dict `:` qualified(type($buffer)) `->` type($result)";
  let hasVerifier = 1;
}

def Tgpu_GatherOp : Tgpu_Op<"gather", [MemoryEffects<[MemRead]>]> {
  let summary = "`tile.gather` from a buffer";
  let arguments = (ins Tgpu_Buffer:$buffer, Tile_Of<[I64]>:$indices, I32Attr:$axis);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$buffer `[` $indices `]` `axis` $axis attr-dict `:` functional-type(operands, results)";
}

def Tgpu_CountOp : Tgpu_Op<"count", [Tgpu_Touches]> {
  let summary = "For each element of `bins` that is an index of the buffer, atomically adds one there";
  let arguments = (ins Tile_Of<[I32]>:$bins, Tgpu_Buffer:$buffer);
  let assemblyFormat = "$bins `,` $buffer attr-dict `:` type($bins) `,` qualified(type($buffer))";
}

def Tgpu_BarrierOp : Tgpu_Op<"barrier", [Tgpu_Touches]> {
  let summary = "Waits for every thread of the program, and orders their accesses";
  let assemblyFormat = "attr-dict";
}

// ---- Asynchronous copies

def Tgpu_CopyAsyncOp : Tgpu_Op<"copy_async", [Tgpu_Touches]> {
  let summary = "Starts a masked load into a buffer, with zeros where the mask is false";
  let description = "It takes the attributes of a vectorised load. Nothing may touch its slot until a wait covers it.";
  let arguments = (ins Tile_Of<[Tile_Pointer]>:$pointers, Tile_Of<[I1]>:$mask, Tgpu_Buffer:$buffer);
  let assemblyFormat = [{
    $pointers `if` $mask `to` $buffer attr-dict `:` type($pointers) `,` type($mask) `,` qualified(type($buffer))
  }];
}

def Tgpu_CommitOp : Tgpu_Op<"commit", [Tgpu_Touches]> {
  let summary = "Closes a group of copies";
  let assemblyFormat = "attr-dict";
}

def Tgpu_WaitOp : Tgpu_Op<"wait", [Tgpu_Touches]> {
  let summary = "Waits for all but the `pending` newest groups of this thread's copies, which go to `buffers`";
  let arguments = (ins Variadic<Tgpu_Buffer>:$buffers, I32Attr:$pending);
  let assemblyFormat = "$buffers `pending` $pending attr-dict `:` qualified(type($buffers))";
}

// ---- Products

def Tgpu_MmaOp : Tgpu_Op<"mma", [MemoryEffects<[MemRead]>, AllTypesMatch<["acc", "result"]>]> {
  let summary = "`tile.dot` of buffers, or of a left operand that is already in fragments";
  let description = [{
    The buffers cover the accumulator's layout, and operands are zero where they pad K. Only `wgmma` can be `async`, and
    with fp8 only if it may `fastAccumulate`.
  }];
  let arguments = (ins Tgpu_Unit:$unit, AnyTypeOf<[Tgpu_Buffer, Tile_Tile]>:$lhs, Tgpu_Buffer:$rhs, Tile_Tile:$acc,
                   UnitAttr:$lhsUnsigned, UnitAttr:$rhsUnsigned, UnitAttr:$fastAccumulate, UnitAttr:$async);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = [{
    $unit (`async` $async^)? $lhs `,` $rhs `,` $acc attr-dict
    `:` type($lhs) `,` qualified(type($rhs)) `->` type($result)
  }];
  let extraClassDeclaration = [{
    /// Whether partial sums must be added up outside the tensor cores, which keep few bits of fp8's.
    bool needsPromotion();
  }];
  let hasVerifier = 1;
}

include "dialects/tgpu/hopper_ops.td"
