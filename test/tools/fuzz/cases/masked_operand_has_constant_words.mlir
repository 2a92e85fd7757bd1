// tw-fuzz case, version 1
// grid: 1 1 1
// buffer: f32 4088 small 983281 0 0
// buffer: f32 896 small 976812 0 0
// buffer: f32 896 small 580511 0 0
// buffer: f32 1024 moderate 312776 0 0
// pointer: 0 0
// pointer: 1 0
// pointer: 2 0
// pointer: 3 0
func.func @fuzz(
    %a0: !tile.ptr {tile.alias = 0 : i32, tile.divisor = 16 : i64},
    %a1: !tile.ptr {tile.alias = 1 : i32, tile.divisor = 16 : i64},
    %a2: !tile.ptr {tile.alias = 2 : i32, tile.divisor = 16 : i64},
    %a3: !tile.ptr {tile.alias = 3 : i32, tile.divisor = 16 : i64})
    attributes {tile.warps = 8 : i32, tile.stages = 2 : i32, tile.no_fma} {
  %v0 = arith.constant 0 : i64
  %v1 = arith.constant 1 : i64
  %v2 = arith.divsi %v0, %v1 : i64
  %v3 = arith.constant 1 : i64
  %v4 = arith.remsi %v0, %v3 : i64
  %v5 = arith.constant 64 : i64
  %v6 = arith.muli %v4, %v5 : i64
  %v7 = arith.constant 1 : i64
  %v8 = arith.remsi %v2, %v7 : i64
  %v9 = arith.constant 16 : i64
  %v10 = arith.muli %v8, %v9 : i64
  %v11 = arith.constant 1 : i64
  %v12 = arith.divsi %v2, %v11 : i64
  %v13 = arith.constant 64 : i64
  %v14 = arith.constant 56 : i64
  %v15 = arith.constant 1 : i64
  %v16 = arith.constant 64 : i64
  %v17 = arith.constant 0 : i64
  %v18 = arith.constant 56 : i64
  %v19 = arith.constant 16 : i64
  %v20 = arith.constant 1 : i64
  %v21 = arith.constant 16 : i64
  %v22 = arith.constant 0 : i64
  %v23 = arith.constant 56 : i64
  %v24 = arith.constant 16 : i64
  %v25 = arith.constant 1 : i64
  %v26 = arith.constant 16 : i64
  %v27 = arith.constant 0 : i64
  %v28 = arith.constant dense<0x0> : tensor<64x16xf32>
  %v29 = arith.constant 56 : i64
  %v30 = arith.constant 0 : i64
  %v31 = arith.constant 28 : i64
  %v32 = arith.constant 0 : i64
  %v36, %v37 = scf.for %v33 = %v32 to %v29 step %v31 iter_args(%v34 = %v28, %v35 = %v28) -> (tensor<64x16xf32>, tensor<64x16xf32>) : i64 {
    %v38 = tile.load_view %a0 sizes [%v13, %v14] strides [%v16, %v15] at [%v6, %v33] : tensor<64x28xf32>
    %v39 = tile.load_view %a1 sizes [%v18, %v19] strides [%v21, %v20] at [%v33, %v10] : tensor<28x16xf32>
    %v40 = tile.dot %v38, %v39, %v34 {tf32} : tensor<64x28xf32>, tensor<28x16xf32> -> tensor<64x16xf32>
    %v41 = tile.load_view %a2 sizes [%v23, %v24] strides [%v26, %v25] at [%v33, %v10] : tensor<28x16xf32>
    %v42 = arith.bitcast %v38 : tensor<64x28xf32> to tensor<64x28xi32>
    %v43 = arith.constant dense<8191> : tensor<64x28xi32>
    %v44 = arith.ori %v42, %v43 : tensor<64x28xi32>
    %v45 = arith.bitcast %v44 : tensor<64x28xi32> to tensor<64x28xf32>
    %v46 = tile.dot %v45, %v41, %v35 {tf32} : tensor<64x28xf32>, tensor<28x16xf32> -> tensor<64x16xf32>
    scf.yield %v40, %v46 : tensor<64x16xf32>, tensor<64x16xf32>
  }
  %v47 = arith.subf %v36, %v37 : tensor<64x16xf32>
  %v48 = arith.constant 64 : i64
  %v49 = arith.constant 16 : i64
  %v50 = arith.constant 1 : i64
  %v51 = arith.constant 16 : i64
  %v52 = arith.constant 0 : i64
  tile.store_view %v47, %a3 sizes [%v48, %v49] strides [%v51, %v50] at [%v6, %v10] : tensor<64x16xf32>
  return
}
