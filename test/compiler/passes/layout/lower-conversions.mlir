// RUN: %opt %s --lower-conversions | FileCheck %s

#rows = #tgpu.layout<registers = [], lanes = [32:d1*1], warps = [2:d0*1]>
#columns = #tgpu.layout<registers = [], lanes = [32:d0*1], warps = [2:d1*1]>
!rows = tensor<2x32xf32, #rows>
!interleaved = tensor<2x32xf32, #tgpu.layout<registers = [], lanes = [2:d0*1, 16:d1*1], warps = [2:d1*16]>>

// CHECK-LABEL: @elements_that_stay_in_their_threads
// CHECK-NEXT: tgpu.move %arg0 by affine_map<(d0, d1) -> (d1, d0)>
func.func @elements_that_stay_in_their_threads(%x: !rows) {
  %y = tile.permute %x [1, 0] : !rows -> tensor<32x2xf32, #columns>
  return
}

// CHECK-LABEL: @elements_that_stay_in_their_warps
// CHECK-NEXT: tgpu.move shuffle %arg0 by affine_map<(d0, d1) -> (d0, -d1 + 31)>
func.func @elements_that_stay_in_their_warps(%x: !rows) {
  %y = tile.slice %x axis 1 start 31 step -1 : !rows -> !rows
  return
}

// CHECK-LABEL: @elements_that_change_warps
// CHECK-NEXT: %[[BUFFER:.*]] = tgpu.alloc
// CHECK-NEXT: tgpu.write %arg0, %[[BUFFER]]
// CHECK-NEXT: tgpu.read %[[BUFFER]] by affine_map<(d0, d1) -> (d0, d1)>
func.func @elements_that_change_warps(%x: !rows) {
  %y = tgpu.convert %x : !rows -> !interleaved
  return
}

// CHECK-LABEL: @writes_go_first_to_share_a_barrier
// CHECK-COUNT-2: tgpu.write
// CHECK-NEXT: tgpu.read
// CHECK-NEXT: tgpu.read
func.func @writes_go_first_to_share_a_barrier(%x: !rows, %y: !rows) {
  %a = tgpu.convert %x : !rows -> !interleaved
  %b = tgpu.convert %y : !rows -> !interleaved
  return
}

!by_rows = tensor<32x32xf32, #tgpu.layout<registers = [16:d0*2], lanes = [32:d1*1], warps = [2:d0*1]>>
!by_columns = tensor<32x32xf32, #tgpu.layout<registers = [16:d1*2], lanes = [32:d0*1], warps = [2:d1*1]>>

// CHECK-LABEL: @transposing_trip_is_swizzled
// CHECK-NEXT: tgpu.alloc {{.*}} swizzle =
func.func @transposing_trip_is_swizzled(%x: !by_rows) {
  %y = tgpu.convert %x : !by_rows -> !by_columns
  return
}

// CHECK-LABEL: @concat_selects_between_two_moves
// CHECK: %[[FIRST:.*]] = tgpu.move %arg0
// CHECK: %[[SECOND:.*]] = tgpu.move %arg1 by affine_map<(d0, d1) -> (d0, d1 - 32)>
// CHECK: arith.select %{{.*}}, %[[FIRST]], %[[SECOND]]
func.func @concat_selects_between_two_moves(%x: !rows, %y: !rows) {
  %z = tile.concat %x, %y axis 1 : !rows, !rows
      -> tensor<2x64xf32, #tgpu.layout<registers = [2:d1*32], lanes = [32:d1*1], warps = [2:d0*1]>>
  return
}

// CHECK-LABEL: @gather_reads_shared_memory
// CHECK: tgpu.write %arg0, %[[BUFFER:.*]] :
// CHECK-NEXT: tgpu.gather %[[BUFFER]][%arg1] axis 1
func.func @gather_reads_shared_memory(%x: !rows, %i: tensor<2x32xi64, #rows>) {
  %y = tile.gather %x[%i] axis 1 : !rows -> !rows
  return
}

// CHECK-LABEL: @gathers_from_one_tile_share_a_buffer
// CHECK: tgpu.write %arg0, %[[BUFFER:.*]] :
// CHECK-NEXT: %[[FIRST:.*]] = tgpu.gather %[[BUFFER]][%arg1]
// CHECK-NEXT: tgpu.gather %[[BUFFER]][%arg2]
// CHECK: tgpu.write %[[FIRST]], %[[OTHER:.*]] :
// CHECK-NEXT: tgpu.gather %[[OTHER]][%arg1]
func.func @gathers_from_one_tile_share_a_buffer(%x: !rows, %i: tensor<2x32xi64, #rows>, %j: tensor<2x32xi64, #rows>) {
  %y = tile.gather %x[%i] axis 1 : !rows -> !rows
  %z = tile.gather %x[%j] axis 1 : !rows -> !rows
  %w = tile.gather %y[%i] axis 1 : !rows -> !rows
  return
}

// CHECK-LABEL: @histogram_counts_in_shared_memory
// CHECK: tgpu.clear %[[BINS:.*]] :
// CHECK-NEXT: tgpu.count %arg0, %[[BINS]]
// CHECK-NEXT: tgpu.read %[[BINS]]
func.func @histogram_counts_in_shared_memory(%x: tensor<2x32xi32, #rows>) {
  %counts = tile.histogram %x
      : tensor<2x32xi32, #rows> -> tensor<32xi32, #tgpu.layout<registers = [], lanes = [32:d0*1], warps = [2]>>
  return
}

// CHECK-LABEL: @exchanges_share_barriers_unless_one_needs_the_other
// CHECK: tgpu.write %arg0, %[[X:.*]] :
// CHECK: tgpu.write %arg1, %[[Y:.*]] :
// CHECK-NEXT: tgpu.cluster_barrier
// CHECK-NEXT: %[[THEIRS:.*]] = tgpu.read_peer %[[X]] rank 1
// CHECK-NEXT: tgpu.read_peer %[[Y]] rank 0
// CHECK-NEXT: tgpu.cluster_barrier
// CHECK: %[[SUM:.*]] = arith.addf %[[THEIRS]]
// CHECK: tgpu.write %[[SUM]]
// CHECK-NEXT: tgpu.cluster_barrier
func.func @exchanges_share_barriers_unless_one_needs_the_other(%x: !rows, %y: !rows) {
  %xs:2 = tile.cluster_gather %x : !rows -> !rows, !rows
  %ys:2 = tile.cluster_gather %y : !rows -> !rows, !rows
  %sum = arith.addf %xs#1, %ys#0 : !rows
  %sums:2 = tile.cluster_gather %sum : !rows -> !rows, !rows
  return
}
