// Copies by the Tensor Memory Accelerator (TMA).

// The operands that describe a block of a global array: see tgpu.load_tensor.
class Tgpu_Box<list<SideEffect> effects> {
  dag operands = (ins Arg<Tile_Pointer, "", effects>:$base, Variadic<I64>:$sizes, Variadic<I64>:$strides,
                      Variadic<I64>:$coordinates, I64Attr:$inner);
}
defvar Tgpu_BoxFormat = [{
  $base `sizes` `[` $sizes `]` `strides` `[` $strides `]` `at` `[` $coordinates `]` `inner` $inner
}];

class Tgpu_TensorOp<string mnemonic, list<Trait> traits = []> : Tgpu_Op<mnemonic, [AttrSizedOperandSegments] # traits> {
  let hasVerifier = 1;
}

def Tgpu_LoadTensorOp : Tgpu_TensorOp<"load_tensor"> {
  let summary = "A load by the Tensor Memory Accelerator (TMA) that has no buffer yet";
  let description = [{
    It loads a block of a global array, with zeros outside the array. The pass `specialize-warps` replaces it with a
    `tgpu.copy_tensor` in the producer warp.

    `base`, `sizes` and `strides` become a TMA descriptor, which the host builds, so they may depend only on the
    kernel's parameters. As in a descriptor, there are up to 5 dimensions, the contiguous one first, and `strides`
    start at the second; they count elements. The array's first dimension is dimension `inner` of the tile, and the
    tile's others follow from last to first. In any further dimension the block has one element.

    `common` is true if the peer CTA of the cluster loads the same block, so that it can be multicast.

    ```mlir
    %block = tgpu.load_tensor %ptr sizes[%n, %n] strides[%stride] at[%col, %row] inner 1 : !tile
    ```
  }];
  let arguments = !con(Tgpu_Box<ReadsGlobal>.operands, (ins Optional<I1>:$common));
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = !strconcat(Tgpu_BoxFormat, "(`common` $common^)? attr-dict `:` type($result)");
}

def Tgpu_CopyTensorOp : Tgpu_TensorOp<"copy_tensor", [AsyncOpInterface, OrdersItself]> {
  let summary = "Starts a TMA copy from global memory to a buffer";
  let description = [{
    The block is described as for `tgpu.load_tensor`. As its bytes arrive, they count toward the mbarrier of a stage
    that `tgpu.reserve` gave. If `common` is true, each CTA of the cluster copies half of the block and multicasts it.

    ```mlir
    %index = tgpu.reserve %queue bytes 8192 : !queue
    %stage = tgpu.slot %stages[%index] : !stages
    tgpu.copy_tensor %ptr sizes[%n, %n] strides[%stride] at[%col, %row] inner 1 to %stage for %queue[%index]
        : !buffer, !queue
    ```
  }];
  let arguments = !con(Tgpu_Box<ReadsGlobal>.operands, (ins Optional<I1>:$common,
      Arg<Tgpu_Buffer, "", WritesShared>:$buffer, Arg<Tgpu_Queue, "", UpdatesShared>:$queue, I32:$slot));
  let assemblyFormat = !strconcat(Tgpu_BoxFormat, [{
    (`common` $common^)? `to` $buffer `for` $queue `[` $slot `]` attr-dict
    `:` qualified(type($buffer)) `,` qualified(type($queue))
  }]);
}

def Tgpu_StoreTensorOp : Tgpu_TensorOp<"store_tensor", [AsyncOpInterface, OrdersItself, ChangesSyncState]> {
  let summary = "Starts a TMA store of a tile that has the layout of an accumulator, or its transpose";
  let description = [{
    The block is described as for `tgpu.load_tensor`, and nothing is stored if its first coordinate is negative. Each
    warp writes its part of the accumulator to its own 16 rows of `scratch`, one chunk of columns at a time, and TMA
    copies each chunk out asynchronously. The pass `stage-stores` adds `scratch`, in the order that memory has.

    With `ordered`, the store takes effect only after the program's earlier accesses. With `follows_itself` it does so
    only if its block may overlap one that was stored to the same array before, which it checks at run time. With a
    `part` of [i, n], the chunks are divided into n groups, and only group i is stored. With `adds`, it is a TMA
    reduction, which adds each element to memory atomically.

    ```mlir
    tgpu.store_tensor %acc, %ptr sizes[%n, %n] strides[%stride] at[%col, %row] inner 1
        through %scratch : !scratch : !acc
    ```
  }];
  let arguments = !con((ins Tile_Tile:$value), Tgpu_Box<WritesGlobal>.operands,
      (ins Arg<Optional<Tgpu_Buffer>, "", UpdatesShared>:$scratch, UnitAttr:$ordered,
           OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>:$part, UnitAttr:$adds,
           UnitAttr:$follows_itself));
  let assemblyFormat = !strconcat("$value `,`", Tgpu_BoxFormat, [{
    (`through` $scratch^ `:` qualified(type($scratch)))? attr-dict `:` type($value)
  }]);
}

def Tgpu_DrainOp : Tgpu_Op<"drain", [WaitsForAsync, OrdersItself, ChangesSyncState]> {
  let summary = "Waits until this warp's TMA stores have finished reading `buffers`";
  let description = [{
    A program must do so before it ends, since its shared memory is then reused.

    ```mlir
    tgpu.drain %scratch : !scratch
    ```
  }];
  let arguments = (ins Arg<Variadic<Tgpu_Buffer>, "", ReadsShared>:$buffers);
  let assemblyFormat = "$buffers attr-dict `:` qualified(type($buffers))";
}

def Tgpu_FlushOp : Tgpu_Op<"flush", [OrdersItself, MemoryEffects<UpdatesGlobal # [MemWrite<SyncState>]>]> {
  let summary = "Waits until this warp's TMA stores have reached global memory, and orders its accesses with TMA's";
  let description = [{
    It is `cp.async.bulk.wait_group 0` and a `fence.proxy.async` on global memory. After a barrier, every thread sees
    those stores, and a later TMA store follows every thread's earlier accesses.

    ```mlir
    tgpu.flush
    tgpu.barrier
    ```
  }];
  let assemblyFormat = "attr-dict";
}

def Tgpu_ProxyFenceOp : Tgpu_Op<"proxy_fence", [MemoryEffects<UpdatesShared>]> {
  let summary = "Orders this thread's accesses to shared memory before those of `wgmma` and TMA";
  let description = [{
    Those units reach shared memory through what PTX calls the async proxy, which a barrier alone does not order. The
    op is `fence.proxy.async`.

    ```mlir
    tgpu.write %x, %a : !tile, !buffer
    tgpu.proxy_fence
    tgpu.barrier
    %d = tgpu.mma wgmma %a, %b, %acc : !buffer, !buffer -> !acc
    ```
  }];
  let assemblyFormat = "attr-dict";
}
