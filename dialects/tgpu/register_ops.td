// Ops on tiles in registers: masks that follow from a layout, layout conversions, reductions and scans.

def Tgpu_InBoundsOp : Tgpu_Op<"in_bounds", [Pure]> {
  let summary = "A mask that is false in the layout's padding along `dims`";
  let description = [{
    A layout may cover more elements than its tile has. This mask keeps those extra registers out of loads, stores and
    reductions.

    ```mlir
    // The layout covers 64 columns, and the tile has 50.
    %valid = tgpu.in_bounds [1] : tensor<64x50xi1, #blocked>
    ```
  }];
  let arguments = (ins DenseI64ArrayAttr:$dims);
  let results = (outs Tile_Of<[I1]>:$result);
  let assemblyFormat = "$dims attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tgpu_IsOwnerOp : Tgpu_Op<"is_owner", [Pure]> {
  let summary = "A mask that is true in just one of the threads that hold each element";
  let description = [{
    Where a layout replicates elements, this mask makes a store or an atomic happen once.

    ```mlir
    // All four warps hold the same 32 elements.
    %owner = tgpu.is_owner : tensor<32xi1, #tgpu.layout<registers = [], lanes = [32:d0*1], warps = [4]>>
    ```
  }];
  let results = (outs Tile_Of<[I1]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def Tgpu_ConvertOp : Tgpu_Op<"convert", [Pure, SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let summary = "Converts a tile to another layout, like Triton's `convert_layout`";
  let description = [{
    The pass `lower-conversions` replaces it with a `tgpu.move`, or with a write to shared memory and a read.

    ```mlir
    %converted = tgpu.convert %x : !tile -> tensor<64x64xf16, #mma>
    ```
  }];
  let arguments = (ins Tile_Tile:$source);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "$source attr-dict `:` type($source) `->` type($result)";
}

def Tgpu_MoveOp : Tgpu_Op<"move", [Pure, SameOperandsAndResultElementType]> {
  let summary = "Rearranges elements within each thread or, with `shuffle`, within each warp";
  let description = [{
    Element `p` of the result is element `map(p)` of the source, which the same thread or warp must already hold.
    Where `map(p)` is outside the source, the element is arbitrary.

    ```mlir
    %flipped = tgpu.move shuffle %x by affine_map<(d0, d1) -> (d0, 63 - d1)> : !tile -> !tile
    ```
  }];
  let arguments = (ins Tile_Tile:$source, AffineMapAttr:$map, UnitAttr:$shuffle);
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = "(`shuffle` $shuffle^)? $source `by` $map attr-dict `:` type($source) `->` type($result)";
  let hasVerifier = 1;
}

def Tgpu_WarpReduceOp : Tgpu_Op<"warp_reduce", [HasCombiner, RecursiveMemoryEffects, SingleBlock, SameOperandsShape]> {
  let summary = "Reduces what each warp holds along `axes`, first within each thread and then by shuffles";
  let description = [{
    The combiner is as for `tile.reduce`, and padding is combined too. If several warps are spread along the axes, the
    results have one partial result from each, along the first of `axes`. If the results' layout spreads lanes along that
    axis too, each lane keeps its own.

    ```mlir
    %row_max = tgpu.warp_reduce %acc axes [1]
        : !acc -> tensor<64x1xf32, #tgpu.layout<registers = [2:d0*8], lanes = [4, 8:d0*1], warps = [4:d0*16]>> {
    ^bb0(%left: f32, %right: f32):
      %larger = arith.maxnumf %left, %right : f32
      tile.yield %larger : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, DenseI64ArrayAttr:$axes);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = "$sources `axes` $axes attr-dict `:` type($sources) `->` type($results) $combiner";
  let hasRegionVerifier = 1;
}

def Tgpu_ScanOp : Tgpu_Op<"scan", [HasCombiner, ChangesSyncState, SingleBlock, AttrSizedOperandSegments]> {
  let summary = "A `tile.scan` that has the shared memory it needs";
  let description = [{
    Padding is combined too. If the axis spans several warps, they exchange their totals through `scratch`, which has
    a buffer for each source, and the op runs barriers of its own.

    ```mlir
    %cumsum = tgpu.scan %acc axis 1 : !acc -> !acc {
    ^bb0(%earlier: f32, %later: f32):
      %sum = arith.addf %earlier, %later : f32
      tile.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Tile_Tile>:$sources, Arg<Variadic<Tgpu_Buffer>, "", UpdatesShared>:$scratch,
                   I32Attr:$axis, UnitAttr:$reverse);
  let results = (outs Variadic<Tile_Tile>:$results);
  let regions = (region SizedRegion<1>:$combiner);
  let assemblyFormat = [{
    $sources `axis` $axis (`reverse` $reverse^)? (`through` $scratch^ `:` type($scratch))? attr-dict
    `:` type($sources) `->` type($results) $combiner
  }];
  let hasRegionVerifier = 1;
}
