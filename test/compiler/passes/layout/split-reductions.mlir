// RUN: %opt %s --split-reductions | FileCheck %s

#rows = #tgpu.layout<registers = [], lanes = [32:d1*1], warps = [4:d0*1]>
!rows = tensor<4x32xf32, #rows>
!row_sums = tensor<4x1xf32, #tgpu.layout<registers = [], lanes = [32], warps = [4:d0*1]>>
!total = tensor<1x1xf32, #tgpu.layout<registers = [], lanes = [32], warps = [4]>>

// CHECK-LABEL: @row_in_one_warp
// CHECK-NEXT: %[[SUM:.*]] = tgpu.warp_reduce %arg0 axes [1]
// CHECK-NOT: tgpu.convert
// CHECK: return %[[SUM]]
func.func @row_in_one_warp(%x: !rows) -> !row_sums {
  %sum = tile.reduce %x axes [1] : !rows -> !row_sums {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  return %sum : !row_sums
}

// CHECK-LABEL: @every_thread_takes_each_warps_result
// CHECK-NEXT: %[[PARTS:.*]] = tgpu.warp_reduce %arg0 axes [0, 1] {{.*}} -> tensor<4x1xf32,
// CHECK: %[[ALL:.*]] = tgpu.convert %[[PARTS]] {{.*}} -> {{.*}}<registers = [4:d0*1], lanes = [32], warps = [4]>
// CHECK: %[[SUM:.*]] = tgpu.warp_reduce %[[ALL]]
// CHECK: return %[[SUM]]
func.func @every_thread_takes_each_warps_result(%x: !rows) -> !total {
  %sum = tile.reduce %x axes [0, 1] : !rows -> !total {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  return %sum : !total
}

// CHECK-LABEL: @reductions_exchange_together_unless_one_needs_the_other
// CHECK-NEXT: %[[FIRST:.*]] = tgpu.warp_reduce %arg0
// CHECK: %[[SQUARES:.*]] = arith.mulf %arg0, %arg0
// CHECK-NEXT: %[[SECOND:.*]] = tgpu.warp_reduce %[[SQUARES]]
// CHECK: tgpu.convert %[[FIRST]]
// CHECK-NEXT: tgpu.convert %[[SECOND]]
// CHECK-NEXT: tgpu.warp_reduce
// CHECK: tile.broadcast
// CHECK: tgpu.convert
func.func @reductions_exchange_together_unless_one_needs_the_other(%x: !rows) -> (!total, !total) {
  %sum = tile.reduce %x axes [0, 1] : !rows -> !total {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  %squares = arith.mulf %x, %x : !rows
  %second = tile.reduce %squares axes [0, 1] : !rows -> !total {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  %wide = tile.broadcast %sum : !total -> !rows
  %third = tile.reduce %wide axes [0, 1] : !rows -> !total {
  ^bb0(%a: f32, %b: f32):
    %c = arith.addf %a, %b : f32
    tile.yield %c : f32
  }
  return %second, %third : !total, !total
}

// CHECK-LABEL: @only_a_scan_across_warps_takes_scratch
// CHECK-NEXT: tgpu.scan %arg0 axis 1 :
// CHECK: %[[SCRATCH:.*]] = tgpu.alloc
// CHECK-NEXT: tgpu.scan %arg0 axis 0 through %[[SCRATCH]]
func.func @only_a_scan_across_warps_takes_scratch(%x: !rows) {
  %along = tile.scan %x axis 1 : !rows -> !rows {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  %down = tile.scan %x axis 0 : !rows -> !rows {
  ^bb0(%a: f32, %b: f32):
    tile.yield %a : f32
  }
  return
}
