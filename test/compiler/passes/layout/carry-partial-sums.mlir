// RUN: %opt %s --carry-partial-sums | FileCheck %s

!rows = tensor<4x64xf32, #tgpu.layout<registers = [2:d1*1], lanes = [32:d1*2], warps = [4:d0*1]>>
!sums = tensor<4x1xf32, #tgpu.layout<registers = [], lanes = [32], warps = [4:d0*1]>>

// CHECK-LABEL: @each_thread_rescales_its_own_part
// CHECK: scf.for
// CHECK: tgpu.warp_reduce {{.*}} -> tensor<4x32xf32
// CHECK: arith.mulf {{.*}} tensor<4x32xf32
// CHECK: scf.yield
// CHECK: tile.reduce {{.*}} tensor<4x32xf32
func.func @each_thread_rescales_its_own_part(%n: i64, %x: !rows, %old: !sums, %other: !sums) -> !sums {
  %zero = arith.constant dense<0.0> : !sums
  %all = scf.for %k = %n to %n step %n iter_args(%total = %zero) -> !sums : i64 {
    %new = arith.maxnumf %old, %other : !sums
    %fall = arith.subf %old, %new : !sums
    %decay = math.exp %fall : !sums
    %kept = arith.mulf %total, %decay : !sums
    %sum = tile.reduce %x axes [1] : !rows -> !sums {
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    %next = arith.addf %kept, %sum : !sums
    scf.yield %next : !sums
  }
  return %all : !sums
}

// CHECK-LABEL: @a_factor_that_may_be_infinite_needs_the_whole_sum
// CHECK-NOT: tgpu.warp_reduce
func.func @a_factor_that_may_be_infinite_needs_the_whole_sum(%n: i64, %x: !rows, %gate: !sums) -> !sums {
  %all = scf.for %k = %n to %n step %n iter_args(%total = %gate) -> !sums : i64 {
    %decay = math.exp %gate : !sums
    %kept = arith.mulf %total, %decay : !sums
    %sum = tile.reduce %x axes [1] : !rows -> !sums {
    ^bb0(%a: f32, %b: f32):
      %c = arith.addf %a, %b : f32
      tile.yield %c : f32
    }
    %next = arith.addf %kept, %sum : !sums
    scf.yield %next : !sums
  }
  return %all : !sums
}
