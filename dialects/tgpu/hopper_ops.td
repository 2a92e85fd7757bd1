// What sm_90a adds: tensor copies, queues between warps, and products that run in the background.

// ---- Tensor copies (TMA)

// A box of an array that the host describes: `base`, `sizes` and `strides` come from the parameters alone. Dimensions
// go innermost first; `strides` count elements and start at the second. The array's first dimension is the tile's
// `inner`, the tile's others follow from last to first, and in any further ones the box has one element.
defvar Tgpu_Box = (ins Tile_Pointer:$base, Variadic<I64>:$sizes, Variadic<I64>:$strides, Variadic<I64>:$coordinates,
                       I64Attr:$inner);
defvar Tgpu_BoxFormat = [{
  $base `sizes` `[` $sizes `]` `strides` `[` $strides `]` `at` `[` $coordinates `]` `inner` $inner
}];

class Tgpu_TensorOp<string mnemonic, Trait effects> : Tgpu_Op<mnemonic, [AttrSizedOperandSegments, effects]> {
  let hasVerifier = 1;
}

def Tgpu_LoadTensorOp : Tgpu_TensorOp<"load_tensor", MemoryEffects<[MemRead]>> {
  let summary = "Loads a box, with zeros outside the array, by a copy that has no buffer yet";
  let description = "`common` is true if the other program of the cluster loads the same box.";
  let arguments = !con(Tgpu_Box, (ins Optional<I1>:$common));
  let results = (outs Tile_Tile:$result);
  let assemblyFormat = !strconcat(Tgpu_BoxFormat, "(`common` $common^)? attr-dict `:` type($result)");
}

def Tgpu_CopyTensorOp : Tgpu_TensorOp<"copy_tensor", Tgpu_Touches> {
  let summary = "Starts copying a box into a buffer; its bytes count toward a slot that was reserved";
  let description = "If `common`, each program of the cluster copies half of it, for both.";
  let arguments = !con(Tgpu_Box, (ins Optional<I1>:$common, Tgpu_Buffer:$buffer, Tgpu_Buffer:$queue, I32:$slot));
  let assemblyFormat = !strconcat(Tgpu_BoxFormat, [{
    (`common` $common^)? `to` $buffer `for` $queue `[` $slot `]` attr-dict
    `:` qualified(type($buffer)) `,` qualified(type($queue))
  }]);
}

def Tgpu_StoreTensorOp : Tgpu_TensorOp<"store_tensor", Tgpu_Touches> {
  let summary = "Each warp stores its part of an accumulator, a panel at a time, through its own rows of `scratch`";
  let description = [{
    Nothing is stored if the first coordinate is negative. The stores land in the background; with `ordered`, only
    after the program's earlier accesses. A `part` of [i, n] stores just the ith of n shares of the panels.
  }];
  let arguments = !con((ins Tile_Tile:$value), Tgpu_Box, (ins Optional<Tgpu_Buffer>:$scratch, UnitAttr:$ordered,
      OptionalAttr<ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>>:$part));
  let assemblyFormat = !strconcat("$value `,`", Tgpu_BoxFormat, [{
    (`through` $scratch^ `:` qualified(type($scratch)))? attr-dict `:` type($value)
  }]);
}

def Tgpu_DrainOp : Tgpu_Op<"drain", [Tgpu_Touches]> {
  let summary = "Waits until this warp's tensor stores have read `buffers`";
  let arguments = (ins Variadic<Tgpu_Buffer>:$buffers);
  let assemblyFormat = "$buffers attr-dict `:` qualified(type($buffers))";
}

// ---- Queues. One is a buffer of [slots, 2] mbarriers, and hands slots to the consumers and back, round and round.

def Tgpu_SpecializeOp : Tgpu_Op<"specialize", [Tgpu_Touches, NoTerminator, SingleBlock, NoRegionArguments]> {
  let summary = "Runs `producer` in one thread of an extra warp, and `consumers` in the kernel's warps, to its end";
  let description = "The producer holds no tiles. A slot of a `clusterQueues` is free once every program releases it.";
  let arguments = (ins Variadic<Tgpu_Buffer>:$queues, DenseBoolArrayAttr:$clusterQueues);
  let regions = (region SizedRegion<1>:$producer, SizedRegion<1>:$consumers);
  let assemblyFormat = [{
    $queues `cluster` $clusterQueues attr-dict `:` qualified(type($queues)) `producer` $producer `consumers` $consumers
  }];
  let hasVerifier = 1;
}

def Tgpu_ReserveOp : Tgpu_Op<"reserve", [Tgpu_Touches]> {
  let summary = "The producer waits until the next slot is free. It will be full once `bytes` have been copied";
  let arguments = (ins Tgpu_Buffer:$queue, I32Attr:$bytes);
  let results = (outs I32:$slot);
  let assemblyFormat = "$queue `bytes` $bytes attr-dict `:` qualified(type($queue))";
}

def Tgpu_ReceiveOp : Tgpu_Op<"receive", [Tgpu_Touches]> {
  let summary = "A consumer waits until the next slot is full";
  let arguments = (ins Tgpu_Buffer:$queue);
  let results = (outs I32:$slot);
  let assemblyFormat = "$queue attr-dict `:` qualified(type($queue))";
}

def Tgpu_ReleaseOp : Tgpu_Op<"release", [Tgpu_Touches]> {
  let summary = "This warp has finished with a slot. It does nothing for a negative one";
  let arguments = (ins Tgpu_Buffer:$queue, I32:$slot);
  let assemblyFormat = "$queue `[` $slot `]` attr-dict `:` qualified(type($queue))";
}

// ---- Products in the background

def Tgpu_AwaitOp : Tgpu_Op<"await", [Tgpu_Touches, AttrSizedOperandSegments,
    RangedTypesMatchWith<"results are the products", "products", "results", "$_self">]> {
  let summary = "Waits for all but the `pending` newest `async` products, which have then finished with `factors`";
  let description = "Until then, such a product may only be carried by a loop, or be another's accumulator.";
  let arguments = (ins Variadic<Tile_Tile>:$products, Variadic<AnyTypeOf<[Tgpu_Buffer, Tile_Tile]>>:$factors,
                   I32Attr:$pending);
  let results = (outs Variadic<Tile_Tile>:$results);
  let assemblyFormat = [{
    `pending` $pending `(` $products `)` (`reading` $factors^ `:` type($factors))? attr-dict
    (`for` type($products)^)?
  }];
}

def Tgpu_ProxyFenceOp : Tgpu_Op<"proxy_fence", [Tgpu_Touches]> {
  let summary = "Lets `wgmma` see what this thread has written to shared memory";
  let assemblyFormat = "attr-dict";
}

def Tgpu_TurnOp : Tgpu_Op<"turn", [Tgpu_Touches]> {
  let summary = "Warpgroups take turns, in order";
  let description = [{
    `begin` gives the first warpgroup the turn, `take` waits for it, `pass` hands it on, and `end` takes it away.
  }];
  let arguments = (ins Tgpu_TurnStep:$step);
  let assemblyFormat = "$step attr-dict";
}
