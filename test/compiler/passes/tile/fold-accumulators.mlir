// RUN: %opt %s --fold-accumulators | FileCheck %s

// CHECK-LABEL: @sum_of_a_product
// CHECK: %[[SUM:.*]] = tile.dot %arg0, %arg0, %arg1
// CHECK-NOT: arith.addf
// CHECK: tile.store %arg2, %[[SUM]]
func.func @sum_of_a_product(%a: tensor<16x16xf16>, %acc: tensor<16x16xf32>, %out: tensor<16x16x!tile.ptr>) {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %product = tile.dot %a, %a, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %sum = arith.addf %acc, %product : tensor<16x16xf32>
  tile.store %out, %sum : tensor<16x16xf32>
  return
}

// CHECK-LABEL: @accumulator_made_after_the_product
// CHECK: %[[SCALED:.*]] = arith.mulf
// CHECK-NEXT: tile.dot %arg0, %arg0, %[[SCALED]]
func.func @accumulator_made_after_the_product(%a: tensor<16x16xf16>, %acc: tensor<16x16xf32>, %out: tensor<16x16x!tile.ptr>) {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %product = tile.dot %a, %a, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %scaled = arith.mulf %acc, %acc : tensor<16x16xf32>
  %sum = arith.addf %product, %scaled : tensor<16x16xf32>
  tile.store %out, %sum : tensor<16x16xf32>
  return
}

// CHECK-LABEL: @product_with_another_use
// CHECK: arith.addf
func.func @product_with_another_use(%a: tensor<16x16xf16>, %acc: tensor<16x16xf32>, %out: tensor<16x16x!tile.ptr>) {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %product = tile.dot %a, %a, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %sum = arith.addf %acc, %product : tensor<16x16xf32>
  tile.store %out, %sum : tensor<16x16xf32>
  tile.store %out, %product : tensor<16x16xf32>
  return
}

// CHECK-LABEL: @two_roundings_asked_for
// CHECK: arith.addf
func.func @two_roundings_asked_for(%a: tensor<16x16xf16>, %acc: tensor<16x16xf32>, %out: tensor<16x16x!tile.ptr>) attributes {tile.no_fma} {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %product = tile.dot %a, %a, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %sum = arith.addf %acc, %product : tensor<16x16xf32>
  tile.store %out, %sum : tensor<16x16xf32>
  return
}

// CHECK-LABEL: @a_bias_is_added_afterwards
// CHECK: arith.addf
func.func @a_bias_is_added_afterwards(%a: tensor<16x16xf16>, %bias: tensor<1x16xf32>, %out: tensor<16x16x!tile.ptr>) {
  %zero = arith.constant dense<0.0> : tensor<16x16xf32>
  %product = tile.dot %a, %a, %zero : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %rows = tile.broadcast %bias : tensor<1x16xf32> -> tensor<16x16xf32>
  %sum = arith.addf %product, %rows : tensor<16x16xf32>
  tile.store %out, %sum : tensor<16x16xf32>
  return
}
