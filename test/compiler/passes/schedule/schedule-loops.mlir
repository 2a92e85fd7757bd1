// RUN: %opt %s --schedule-loops --verify-diagnostics | FileCheck %s

#sums = #tgpu.layout<registers = [2:d1*1, 8:d1*8, 2:d0*8], lanes = [4:d1*2, 8:d0*1], warps = [8:d0*16]>
!sums = tensor<128x64xf32, #sums>
!tile = tensor<128x64xf16, #sums>
#wide = #tgpu.layout<registers = [2:d1*1, 16:d1*8, 2:d0*8], lanes = [4:d1*2, 8:d0*1], warps = [8:d0*16]>
!acc = tensor<128x128xf32, #wide>
!weights = tensor<128x128xf16, #wide>
!square = !tgpu.buffer<1 x [128, 128] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>
!lhs = !tgpu.buffer<1 x [128, 256] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>
!rhs = !tgpu.buffer<1 x [256, 64] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>
!slot = !tgpu.buffer<1 x [64, 64] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>
!ring = !tgpu.buffer<3 x [64, 64] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>
!queue = !tgpu.buffer<1 x [3, 2] x i64, order = [1, 0], panel = 2>
!single = !tgpu.buffer<1 x [1, 2] x i64, order = [1, 0], panel = 2>

// CHECK-LABEL: @the_second_dot_follows_the_next_first
// CHECK: scf.if
// CHECK-NEXT: tgpu.mma
// CHECK-NEXT: math.exp2
// CHECK: scf.for {{.*}} iter_args(%[[WEIGHTS:[a-z0-9]*]] = %{{.*}}, %[[SUM:[a-z0-9]*]] =
// CHECK: tgpu.mma wgmma %0, %1
// CHECK-NEXT: tgpu.mma wgmma %[[WEIGHTS]], %2, %[[SUM]]
// CHECK-NEXT: math.exp2
// CHECK: } {{.*}}tgpu.ping_pong, tgpu.schedule = "dot0 dot1:1 work0 work1 ping-pong"
// CHECK-NEXT: tgpu.mma
func.func @the_second_dot_follows_the_next_first(%n: i64, %c: !acc) -> !acc
    attributes {tile.warps = 8} {
  %q = tgpu.alloc : !square
  %k = tgpu.alloc : !square
  %v = tgpu.alloc : !square
  %d = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !acc : i64 {
    %x = tgpu.mma wgmma %q, %k, %c : !square, !square -> !acc
    %e = math.exp2 %x : !acc
    %weights = arith.truncf %e : !acc to !weights
    %next = tgpu.mma wgmma %weights, %v, %sum : !weights, !square -> !acc
    scf.yield %next : !acc
  }
  return %d : !acc
}

// CHECK-LABEL: @a_matmul_stays_as_it_is
// CHECK-NOT: tgpu.schedule
// CHECK-NOT: tgpu.ping_pong
func.func @a_matmul_stays_as_it_is(%n: i64, %c: !sums) -> !sums attributes {tile.warps = 8} {
  %a = tgpu.alloc : !lhs
  %b = tgpu.alloc : !rhs
  %d = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !sums : i64 {
    %next = tgpu.mma wgmma %a, %b, %sum : !lhs, !rhs -> !sums
    scf.yield %next : !sums
  }
  return %d : !sums
}

// CHECK-LABEL: @a_stage_is_held_from_its_first_use_to_its_last
// CHECK: scf.for {{.*}}%[[HELD:[a-z0-9]*]] = %{{[0-9]*}}{{.*}}i32
// CHECK: tgpu.receive
// CHECK: tgpu.mma
// CHECK-NEXT: tgpu.slot %{{.*}}[%[[OLD:arg[0-9]*]]]
// CHECK-NEXT: tgpu.mma
// CHECK-NEXT: tgpu.release %{{.*}}[%[[OLD]]]
func.func @a_stage_is_held_from_its_first_use_to_its_last(%n: i64, %q: !tile, %c: !sums) -> !sums
    attributes {tile.warps = 8} {
  %ring = tgpu.alloc : !ring
  %queue = tgpu.alloc : !queue
  %d = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !sums : i64 {
    %index = tgpu.receive %queue : !queue
    %k = tgpu.slot %ring[%index] : !ring
    %x = tgpu.mma wgmma %q, %k, %c : !tile, !slot -> !sums
    %weights = arith.truncf %x : !sums to !tile
    %next = tgpu.mma wgmma %weights, %k, %sum : !tile, !slot -> !sums
    tgpu.release %queue[%index] : !queue
    scf.yield %next : !sums
  } {tile.pinned_schedule = "dot0 dot1:1"}
  return %d : !sums
}

// CHECK-LABEL: @one_stage_cannot_be_held_while_the_next_arrives
// CHECK-NOT: scf.if
func.func @one_stage_cannot_be_held_while_the_next_arrives(%n: i64, %q: !tile, %c: !sums) -> !sums
    attributes {tile.warps = 8} {
  %k = tgpu.alloc : !slot
  %queue = tgpu.alloc : !single
  // expected-remark @+1 {{pinned schedule is not used: it would run a task before one that it depends on, or hold a stage}}
  %d = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !sums : i64 {
    %index = tgpu.receive %queue : !single
    %stage = tgpu.slot %k[%index] : !slot
    %x = tgpu.mma wgmma %q, %stage, %c : !tile, !slot -> !sums
    %weights = arith.truncf %x : !sums to !tile
    %next = tgpu.mma wgmma %weights, %stage, %sum : !tile, !slot -> !sums
    tgpu.release %queue[%index] : !single
    scf.yield %next : !sums
  } {tile.pinned_schedule = "dot0 dot1:1"}
  return %d : !sums
}

// CHECK-LABEL: @nothing_moves_across_a_barrier
// CHECK-NOT: tgpu.schedule
func.func @nothing_moves_across_a_barrier(%n: i64, %q: !tile, %c: !sums) -> !sums
    attributes {tile.warps = 8} {
  %k = tgpu.alloc : !slot
  // expected-remark @+1 {{this loop's dots do not overlap its other work: it has a barrier}}
  %d = scf.for %i = %n to %n step %n iter_args(%sum = %c) -> !sums : i64 {
    %x = tgpu.mma wgmma %q, %k, %c : !tile, !slot -> !sums
    tile.barrier
    %weights = arith.truncf %x : !sums to !tile
    %next = tgpu.mma wgmma %weights, %k, %sum : !tile, !slot -> !sums
    scf.yield %next : !sums
  }
  return %d : !sums
}
