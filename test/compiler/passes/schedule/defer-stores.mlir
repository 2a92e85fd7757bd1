// RUN: %opt %s --defer-stores | FileCheck %s

#sums = #tgpu.layout<registers = [2:d1*1, 8:d1*8, 2:d0*8], lanes = [4:d1*2, 8:d0*1], warps = [4:d0*16]>
!sums = tensor<64x64xf32, #sums>
!slot = !tgpu.buffer<1 x [64, 64] x f16, order = [1, 0], panel = 64, swizzle = [8, 1, 8]>
!scratch = !tgpu.buffer<1 x [64, 32] x f32, order = [1, 0], panel = 32, swizzle = [4, 1, 8]>

// CHECK-LABEL: @a_result_goes_out_in_parts_during_the_next_program
// CHECK: scf.for {{.*}}, %[[WAITING:[a-z0-9]*]] =
// CHECK: %[[SUMS:[0-9]*]]:3 = scf.for
// CHECK: tgpu.mma
// CHECK: tile.assume {{.*}} {max = 4095 : si64, min = 1 : si64}
// CHECK: tgpu.store_tensor %[[WAITING]], {{.*}} {part = array<i64: 0, 2>}
// CHECK: tgpu.store_tensor %[[WAITING]], {{.*}} {part = array<i64: 1, 2>}
// CHECK: tgpu.store_tensor %[[SUMS]]#0
func.func @a_result_goes_out_in_parts_during_the_next_program(
    %p: !tile.ptr, %n: i64 {tile.range = array<i64: 1, 4096>}, %a: !slot, %scratch: !scratch) {
  %zero = arith.constant dense<0.0> : !sums
  scf.for %program = %n to %n step %n : i64 {
    %d = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !sums : i64 {
      %next = tgpu.mma wgmma %a, %a, %sum : !slot, !slot -> !sums
      scf.yield %next : !sums
    }
    tgpu.store_tensor %d, %p sizes[%n, %n] strides[%n] at[%n, %program] inner 1 through %scratch : !scratch : !sums
  }
  return
}

// CHECK-LABEL: @only_the_last_of_two_results_waits
// CHECK: tgpu.mma
// CHECK-COUNT-2: tgpu.store_tensor {{.*}}, %arg1 {{.*}} {part =
// CHECK: tgpu.store_tensor %[[SUMS:[0-9]*]]#0, %arg0
// CHECK: tgpu.store_tensor %[[SUMS]]#0, %arg1
func.func @only_the_last_of_two_results_waits(
    %p: !tile.ptr, %q: !tile.ptr, %n: i64 {tile.range = array<i64: 1, 4096>}, %a: !slot, %scratch: !scratch) {
  %zero = arith.constant dense<0.0> : !sums
  scf.for %program = %n to %n step %n : i64 {
    %d = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !sums : i64 {
      %next = tgpu.mma wgmma %a, %a, %sum : !slot, !slot -> !sums
      scf.yield %next : !sums
    }
    tgpu.store_tensor %d, %p sizes[%n, %n] strides[%n] at[%n, %program] inner 1 through %scratch : !scratch : !sums
    tgpu.store_tensor %d, %q sizes[%n, %n] strides[%n] at[%n, %program] inner 1 through %scratch : !scratch : !sums
  }
  return
}

// CHECK-LABEL: @a_result_does_not_wait_past_another_store
// CHECK-NOT: part =
func.func @a_result_does_not_wait_past_another_store(
    %p: !tile.ptr, %q: !tile.ptr, %n: i64 {tile.range = array<i64: 1, 4096>}, %a: !slot, %scratch: !scratch) {
  %zero = arith.constant dense<0.0> : !sums
  scf.for %program = %n to %n step %n : i64 {
    tgpu.store_tensor %zero, %p sizes[%n, %n] strides[%n] at[%n, %program] inner 1 through %scratch : !scratch : !sums
    %d = scf.for %k = %n to %n step %n iter_args(%sum = %zero) -> !sums : i64 {
      %next = tgpu.mma wgmma %a, %a, %sum : !slot, !slot -> !sums
      scf.yield %next : !sums
    }
    tgpu.store_tensor %d, %q sizes[%n, %n] strides[%n] at[%n, %program] inner 1 through %scratch : !scratch : !sums
  }
  return
}
