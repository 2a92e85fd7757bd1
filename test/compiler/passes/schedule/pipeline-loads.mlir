// RUN: %opt %s --pipeline-loads --verify-diagnostics | FileCheck %s

#rows = #tgpu.layout<registers = [8:d1*1], lanes = [2:d1*8, 16:d0*1], warps = []>
!pointers = tensor<16x16x!tile.ptr, #rows>
!halves = tensor<16x16xf16, #rows>
!sum = tensor<16x16xf32, #tgpu.layout<registers = [2:d1*1, 2:d1*8, 2:d0*8], lanes = [4:d1*2, 8:d0*1], warps = []>>
!buffer = !tgpu.buffer<1 x [16, 16] x f16, order = [1, 0], panel = 16, swizzle = [8, 4, 2]>

// CHECK-LABEL: @three_stages_feed_a_product
// CHECK: %[[RING:.*]] = tgpu.alloc : !tgpu.buffer<3 x [16, 16] x f16, {{.*}} swizzle = [8, 4, 2]>
// CHECK: tgpu.copy_async
// CHECK-NEXT: tgpu.commit
// CHECK: tgpu.copy_async
// CHECK-NEXT: tgpu.commit
// CHECK-NOT: tgpu.copy_async
// CHECK: scf.for {{.*}} iter_args(%{{.*}} = %arg1, %[[READ:.*]] = %c0_i32{{.*}}, %[[FILL:.*]] = %c2_i32
// CHECK-NEXT: tgpu.wait %[[RING]] pending 1
// CHECK-NEXT: %[[READY:.*]] = tgpu.slot %[[RING]][%[[READ]]]
// CHECK-NOT: tgpu.{{alloc|write}}
// CHECK: tgpu.mma mma_sync %[[READY]], %[[READY]]
// CHECK: %[[ENOUGH:.*]] = arith.cmpi uge, %{{.*}}, %c2_i64
// CHECK-NEXT: %[[EXISTS:.*]] = arith.andi %{{.*}}, %[[ENOUGH]]
// CHECK-DAG: %[[MASK:.*]] = tile.splat %[[EXISTS]]
// CHECK-DAG: %[[AHEAD:.*]] = tgpu.slot %[[RING]][%[[FILL]]]
// CHECK: tgpu.copy_async %{{.*}} if %[[MASK]] to %[[AHEAD]]
// CHECK-NEXT: tgpu.commit
// CHECK: tgpu.wait %[[RING]] pending 0
func.func @three_stages_feed_a_product(%base: !pointers, %zero: !sum, %from: i64, %to: i64, %step: i64) -> !sum {
  %sum = scf.for %k = %from to %to step %step iter_args(%acc = %zero) -> !sum : i64 {
    %ks = tile.splat %k : tensor<16x16xi64, #rows>
    %p = tile.add_ptr %base, %ks scale 2 : !pointers
    %a = tile.load %p {tgpu.vector = array<i64: 1, 8>} : !halves
    %buffer = tgpu.alloc : !buffer
    tgpu.write %a, %buffer : !halves, !buffer
    %next = tgpu.mma mma_sync %buffer, %buffer, %acc : !buffer, !buffer -> !sum
    scf.yield %next : !sum
  }
  return %sum : !sum
}

// CHECK-LABEL: @loop_with_its_own_stages_needs_no_product
// CHECK: tgpu.alloc : !tgpu.buffer<2 x
// CHECK: tgpu.wait %{{.*}} pending 0
// CHECK: %[[X:.*]] = tgpu.read
// CHECK: arith.select %arg1, %[[X]], %arg2
func.func @loop_with_its_own_stages_needs_no_product(%p: !pointers, %mask: tensor<16x16xi1, #rows>, %other: !halves,
                                                     %n: i64) -> !halves {
  %last = scf.for %k = %n to %n step %n iter_args(%kept = %other) -> !halves : i64 {
    %x = tile.load %p if %mask else %other {tgpu.vector = array<i64: 1, 8>} : !halves
    scf.yield %x : !halves
  } {tile.stages = 2 : i32}
  return %last : !halves
}

// CHECK-LABEL: @declines_with_a_reason
// CHECK-NOT: tgpu.copy_async
func.func @declines_with_a_reason(%p: !pointers, %n: i64) {
  scf.for %k = %n to %n step %n iter_args(%carried = %p) -> !pointers : i64 {
    // expected-remark @+1 {{its elements are not known to form aligned, contiguous vectors of 4 bytes}}
    %narrow = tile.load %p : !halves
    // expected-remark @+1 {{its mask may have holes within a vector}}
    %holed = tile.load %p {tgpu.vector = array<i64: 1, 8>, tgpu.mask = "any"} : !halves
    // expected-remark @+1 {{its addresses or mask depend on a dot, a reduction or an inner loop}}
    %chased = tile.load %carried {tgpu.vector = array<i64: 1, 8>} : !halves
    %next = scf.for %i = %n to %n step %n iter_args(%inner = %carried) -> !pointers : i64 {
      scf.yield %inner : !pointers
    }
    scf.yield %next : !pointers
  } {tile.stages = 2 : i32}
  scf.for %k = %n to %n step %n : i64 {
    // expected-remark @+1 {{the loop may write what it reads}}
    %x = tile.load %p {tgpu.vector = array<i64: 1, 8>} : !halves
    tile.store %p, %x : !halves
  } {tile.stages = 2 : i32}
  scf.for %k = %n to %n step %n : i64 {
    // expected-remark @+1 {{the loop may end the program}}
    %x = tile.load %p {tgpu.vector = array<i64: 1, 8>} : !halves
    tile.exit
  } {tile.stages = 2 : i32}
  return
}

// CHECK-LABEL: @gathers_read_the_stage_in_place_and_copies_start_before_arithmetic
// CHECK: tile.load
// CHECK: %[[RING:.*]] = tgpu.alloc : !tgpu.buffer<2 x [16, 16] x f16, order = [1, 0], panel = 16>
// CHECK: tgpu.copy_async {{.*}}tgpu.hoisted
// CHECK: tgpu.commit {tgpu.hoisted}
// CHECK: arith.mulf
// CHECK: scf.for
// CHECK-NOT: tgpu.read
// CHECK: tgpu.gather
func.func @gathers_read_the_stage_in_place_and_copies_start_before_arithmetic(
    %base: !pointers, %picks: tensor<16x16xi64, #rows>, %from: i64, %to: i64, %step: i64) -> !halves {
  %first = tile.load %base {tgpu.vector = array<i64: 1, 8>} : !halves
  %squares = arith.mulf %first, %first : !halves
  %sum = scf.for %k = %from to %to step %step iter_args(%acc = %squares) -> !halves : i64 {
    %ks = tile.splat %k : tensor<16x16xi64, #rows>
    %p = tile.add_ptr %base, %ks scale 2 : !pointers
    %a = tile.load %p {tgpu.vector = array<i64: 1, 8>} : !halves
    %picked = tile.gather %a[%picks] axis 1 : !halves -> !halves
    %next = arith.addf %acc, %picked : !halves
    scf.yield %next : !halves
  } {tile.stages = 2 : i32}
  return %sum : !halves
}
