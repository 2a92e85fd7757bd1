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
