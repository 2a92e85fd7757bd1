// RUN: %opt %s --prefetch-loads | FileCheck %s

#mma = #tgpu.layout<registers = [2:d1*1, 8:d1*8, 2:d0*8], lanes = [4:d1*2, 8:d0*1], warps = [4:d0*16]>
!acc = tensor<64x64xf32, #mma>
!operand = !tgpu.buffer<1 x [64, 64] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>

// CHECK-LABEL: @a_scale_is_loaded_an_iteration_early
// CHECK: %[[FIRST:.*]] = tile.load %{{.*}} if
// CHECK: scf.for {{.*}}, %[[SCALE:[a-z0-9]*]] = %[[FIRST]])
// CHECK: %[[NEXT:.*]] = tile.load %{{.*}} if
// CHECK: tile.splat %[[SCALE]]
// CHECK: scf.yield %{{.*}}, %[[NEXT]]
func.func @a_scale_is_loaded_an_iteration_early(%n: i64, %a: !operand, %scales: !tile.ptr, %c: !acc) -> !acc {
  %d = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !acc : i64 {
    %at = tile.add_ptr %scales, %k scale 4 : !tile.ptr
    %scale = tile.load %at : f32
    %sum = tgpu.mma wgmma %a, %a, %acc : !operand, !operand -> !acc
    %factor = tile.splat %scale : !acc
    %next = arith.mulf %sum, %factor : !acc
    scf.yield %next : !acc
  }
  return %d : !acc
}

// CHECK-LABEL: @what_the_loop_writes_is_loaded_in_its_turn
// CHECK-NOT: tile.load
// CHECK: scf.for
func.func @what_the_loop_writes_is_loaded_in_its_turn(%n: i64, %a: !operand, %scales: !tile.ptr, %c: !acc) -> !acc {
  %d = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !acc : i64 {
    %scale = tile.load %scales : f32
    %twice = arith.addf %scale, %scale : f32
    tile.store %scales, %twice : f32
    %next = tgpu.mma wgmma %a, %a, %acc : !operand, !operand -> !acc
    scf.yield %next : !acc
  }
  return %d : !acc
}

// CHECK-LABEL: @of_a_chain_of_loads_only_the_first_is_early
// CHECK: tile.load {{.*}} : i64
// CHECK-NOT: tile.load
// CHECK: scf.for
func.func @of_a_chain_of_loads_only_the_first_is_early(%n: i64, %a: !operand, %table: !tile.ptr, %c: !acc) -> !acc {
  %d = scf.for %k = %n to %n step %n iter_args(%acc = %c) -> !acc : i64 {
    %entry = tile.add_ptr %table, %k scale 8 : !tile.ptr
    %index = tile.load %entry : i64
    %at = tile.add_ptr %table, %index scale 4 : !tile.ptr
    %scale = tile.load %at : f32
    %sum = tgpu.mma wgmma %a, %a, %acc : !operand, !operand -> !acc
    %factor = tile.splat %scale : !acc
    %next = arith.mulf %sum, %factor : !acc
    scf.yield %next : !acc
  }
  return %d : !acc
}

#lanes = #tgpu.layout<registers = [2:d0*32], lanes = [32:d0*1], warps = [4]>
!state = tensor<64xf32, #lanes>

// CHECK-LABEL: @a_recurrence_loads_an_iteration_early
// CHECK: %[[FIRST:.*]] = tile.load %{{.*}} if
// CHECK: scf.for {{.*}}, %[[DECAY:[a-z0-9]*]] = %[[FIRST]])
// CHECK: tile.splat %[[DECAY]]
func.func @a_recurrence_loads_an_iteration_early(%n: i64, %decays: !tile.ptr, %start: !state) -> !state {
  %end = scf.for %k = %n to %n step %n iter_args(%state = %start) -> !state : i64 {
    %at = tile.add_ptr %decays, %k scale 4 : !tile.ptr
    %decay = tile.load %at : f32
    %factor = tile.splat %decay : !state
    %next = arith.mulf %state, %factor : !state
    scf.yield %next : !state
  }
  return %end : !state
}

// CHECK-LABEL: @a_sum_of_tiles_is_no_recurrence
// CHECK-NOT: tile.load
// CHECK: scf.for
func.func @a_sum_of_tiles_is_no_recurrence(%n: i64, %p: tensor<64x!tile.ptr, #lanes>, %start: !state) -> !state {
  %end = scf.for %k = %n to %n step %n iter_args(%state = %start) -> !state : i64 {
    %x = tile.load %p : !state
    %next = arith.addf %state, %x : !state
    scf.yield %next : !state
  }
  return %end : !state
}
