// RUN: %opt %s --order-stores | FileCheck %s

!acc = tensor<64x64xf32, #tgpu.layout<registers = [2:d1*1, 8:d1*8, 2:d0*8], lanes = [4:d1*2, 8:d0*1], warps = [4:d0*16]>>

// CHECK-LABEL: @a_release_waits_for_the_store
// CHECK-NOT: ordered
// CHECK: tgpu.flush
// CHECK-NEXT: tgpu.barrier
// CHECK-NEXT: tile.atomic
func.func @a_release_waits_for_the_store(%c: !acc, %out: !tile.ptr, %flag: !tile.ptr, %n: i64) {
  tgpu.store_tensor %c, %out sizes[%n, %n] strides[%n] at[%n, %n] inner 1 : !acc
  %old = tile.atomic add release gpu %flag, %n : i64
  return
}

// CHECK-LABEL: @a_store_follows_an_acquire
// CHECK: tgpu.store_tensor {{.*}} {ordered}
// CHECK-NOT: tgpu.flush
func.func @a_store_follows_an_acquire(%c: !acc, %out: !tile.ptr, %flag: !tile.ptr, %n: i64) {
  %old = tile.atomic add acquire gpu %flag, %n : i64
  tgpu.store_tensor %c, %out sizes[%n, %n] strides[%n] at[%n, %n] inner 1 : !acc
  %other = tile.load %flag : i64
  return
}

// CHECK-LABEL: @one_flush_before_a_loop_that_reads_it
// CHECK: tgpu.flush
// CHECK-NEXT: tgpu.barrier
// CHECK-NEXT: scf.for
// CHECK-NEXT: tile.load
func.func @one_flush_before_a_loop_that_reads_it(%c: !acc, %out: !tile.ptr, %n: i64) {
  tgpu.store_tensor %c, %out sizes[%n, %n] strides[%n] at[%n, %n] inner 1 : !acc
  scf.for %k = %n to %n step %n : i64 {
    %x = tile.load %out : f32
  }
  return
}

// CHECK-LABEL: @the_next_iteration_reads_it
// CHECK: scf.for
// CHECK-NEXT: tgpu.flush
// CHECK-NEXT: tgpu.barrier
// CHECK-NEXT: tile.load
// CHECK-NEXT: tgpu.store_tensor {{.*}} {ordered}
func.func @the_next_iteration_reads_it(%c: !acc, %out: !tile.ptr, %n: i64) {
  scf.for %k = %n to %n step %n : i64 {
    %x = tile.load %out : f32
    tgpu.store_tensor %c, %out sizes[%n, %n] strides[%n] at[%n, %n] inner 1 : !acc
  }
  return
}

// CHECK-LABEL: @sums_commute
// CHECK-NOT: {{ordered|tgpu.flush}}
func.func @sums_commute(%c: !acc, %out: !tile.ptr, %x: f32, %n: i64) {
  scf.for %k = %n to %n step %n : i64 {
    tgpu.store_tensor %c, %out sizes[%n, %n] strides[%n] at[%n, %n] inner 1 {adds} : !acc
    %old = tile.atomic add relaxed gpu %out, %x : f32
  }
  return
}

// CHECK-LABEL: @a_store_that_meets_only_itself_checks_at_run_time
// CHECK-NOT: tgpu.flush
// CHECK: tgpu.store_tensor {{.*}} {follows_itself}
func.func @a_store_that_meets_only_itself_checks_at_run_time(%c: !acc, %out: !tile.ptr, %n: i64) {
  scf.for %k = %n to %n step %n : i64 {
    tgpu.store_tensor %c, %out sizes[%n, %n] strides[%n] at[%n, %k] inner 1 : !acc
  }
  return
}
