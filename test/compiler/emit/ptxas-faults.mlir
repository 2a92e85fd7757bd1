// RUN: split-file %s %t
// RUN: tw dump %t/paired.mlir --stage ptx | FileCheck %t/paired.mlir --implicit-check-not="{{[[:space:]]or.pred}}"
// RUN: tw dump %t/alone.mlir --stage ptx | FileCheck %t/alone.mlir --implicit-check-not=xor.pred
// RUN: tw dump %t/never.mlir --stage ptx | FileCheck %t/never.mlir --implicit-check-not=wgmma.mma_async

//--- paired.mlir
// CHECK: and.pred %both, [[A:%p[0-9]+]], [[B:%p[0-9]+]]; xor.pred [[OR:%p[0-9]+]], [[A]], [[B]]; xor.pred [[OR]], [[OR]], %both;
func.func @or_beside_an_and(%out: !tile.ptr, %x: f32, %y: f32, %z: i32, %w: i32) attributes {tile.warps = 1 : i32} {
  %a = arith.cmpf olt, %x, %y : f32
  %b = arith.cmpi slt, %z, %w : i32
  %and = arith.andi %a, %b : i1
  %or = arith.ori %b, %a : i1
  %first = tile.load %out if %and : f32
  tile.store %out, %first if %or : f32
  return
}

//--- alone.mlir
// CHECK: or.pred
func.func @or_alone(%out: !tile.ptr, %x: f32, %y: f32, %z: i32, %w: i32) attributes {tile.warps = 1 : i32} {
  %a = arith.cmpf olt, %x, %y : f32
  %b = arith.cmpi slt, %z, %w : i32
  %or = arith.ori %b, %a : i1
  tile.store %out, %x if %or : f32
  return
}

//--- never.mlir
// CHECK: st.global
func.func @a_dot_that_never_runs(%in: !tile.ptr, %out: !tile.ptr, %n: i64) attributes {tile.warps = 4 : i32} {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %zero = arith.constant dense<0.0> : tensor<64x16xf32>
  %count = scf.while (%i = %c0) : (i64) -> i64 {
    %goes_on = arith.cmpi slt, %i, %c0 : i64
    scf.condition(%goes_on) %i : i64
  } do {
  ^bb0(%i: i64):
    %next = arith.addi %i, %n : i64
    scf.yield %next : i64
  }
  %sum = scf.for %k = %c0 to %count step %c1 iter_args(%acc = %zero) -> tensor<64x16xf32> : i64 {
    %a = tile.load_view %in sizes[%n, %n] strides[%n, %c1] at[%c0, %k] : tensor<64x16xf16>
    %b = tile.load_view %in sizes[%n, %n] strides[%n, %c1] at[%k, %c0] : tensor<16x16xf16>
    %next = tile.dot %a, %b, %acc : tensor<64x16xf16>, tensor<16x16xf16> -> tensor<64x16xf32>
    scf.yield %next : tensor<64x16xf32>
  }
  tile.store_view %sum, %out sizes[%n, %n] strides[%n, %c1] at[%c0, %c0] : tensor<64x16xf32>
  return
}
