// RUN: %opt %s --hoist-loads | FileCheck %s

#sums = #tgpu.layout<registers = [2:d1*1, 8:d1*8, 2:d0*8], lanes = [4:d1*2, 8:d0*1], warps = [4:d0*16]>
!sums = tensor<64x64xf32, #sums>
!slot = !tgpu.buffer<1 x [64, 64] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>

// CHECK-LABEL: @a_load_starts_before_the_dot
// CHECK-NEXT: tile.add_ptr
// CHECK-NEXT: tile.load
// CHECK-NEXT: tgpu.mma
func.func @a_load_starts_before_the_dot(%a: !slot, %c: !sums, %p: !tile.ptr, %i: i64) -> (!sums, f32) {
  %d = tgpu.mma wgmma %a, %a, %c : !slot, !slot -> !sums
  %at = tile.add_ptr %p, %i scale 4 : !tile.ptr
  %x = tile.load %at : f32
  return %d, %x : !sums, f32
}

// CHECK-LABEL: @but_not_before_a_store_that_it_may_read
// CHECK-NEXT: tile.store
// CHECK-NEXT: tile.load
// CHECK-NEXT: tgpu.mma
func.func @but_not_before_a_store_that_it_may_read(%a: !slot, %c: !sums, %p: !tile.ptr, %y: f32) -> (!sums, f32) {
  tile.store %p, %y : f32
  %d = tgpu.mma wgmma %a, %a, %c : !slot, !slot -> !sums
  %x = tile.load %p : f32
  return %d, %x : !sums, f32
}

// CHECK-LABEL: @nor_before_a_barrier
// CHECK-NEXT: tgpu.mma
// CHECK-NEXT: tile.barrier
// CHECK-NEXT: tile.load
func.func @nor_before_a_barrier(%a: !slot, %c: !sums, %p: !tile.ptr) -> (!sums, f32) {
  %d = tgpu.mma wgmma %a, %a, %c : !slot, !slot -> !sums
  tile.barrier
  %x = tile.load %p : f32
  return %d, %x : !sums, f32
}

// CHECK-LABEL: @nor_before_an_exit
// CHECK: tile.exit
// CHECK: tile.load
func.func @nor_before_an_exit(%a: !slot, %c: !sums, %p: !tile.ptr, %ends: i1) -> (!sums, f32) {
  %d = tgpu.mma wgmma %a, %a, %c : !slot, !slot -> !sums
  scf.if %ends {
    tile.exit
  }
  %x = tile.load %p {tgpu.read_only} : f32
  return %d, %x : !sums, f32
}

// CHECK-LABEL: @nor_before_the_wait_for_a_tma_store
// CHECK-NEXT: tgpu.flush
// CHECK-NEXT: tile.load
// CHECK-NEXT: tgpu.mma
func.func @nor_before_the_wait_for_a_tma_store(%a: !slot, %c: !sums, %p: !tile.ptr) -> (!sums, f32) {
  tgpu.flush
  %d = tgpu.mma wgmma %a, %a, %c : !slot, !slot -> !sums
  %x = tile.load %p : f32
  return %d, %x : !sums, f32
}
