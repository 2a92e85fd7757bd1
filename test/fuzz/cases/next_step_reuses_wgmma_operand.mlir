// tw-fuzz case, version 1
// grid: 1 1 1
// buffer: f16 2048 small 276258 0 0
// buffer: f16 1024 small 539858 0 0
// buffer: f16 512 small 210362 0 0
// buffer: f32 1024 moderate 338775 0 0
// pointer: 0 0
// pointer: 1 0
// pointer: 2 0
// pointer: 3 0
func.func @fuzz(
    %a0: !tile.ptr {tile.alias = 0 : i32, tile.divisor = 16 : i64},
    %a1: !tile.ptr {tile.alias = 1 : i32, tile.divisor = 16 : i64},
    %a2: !tile.ptr {tile.alias = 2 : i32, tile.divisor = 16 : i64},
    %a3: !tile.ptr {tile.alias = 3 : i32, tile.divisor = 16 : i64})
    attributes {tile.warps = 4 : i32, tile.stages = 1 : i32, tile.no_fma} {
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
  %v13 = arith.constant 0 : i64
  %v14 = arith.constant 64 : i64
  %v15 = arith.constant 32 : i64
  %v16 = arith.constant 1 : i64
  %v17 = arith.constant 32 : i64
  %v18 = arith.constant 0 : i64
  %v19 = tile.load_view %a0 sizes [%v14, %v15] strides [%v17, %v16] at [%v6, %v13] : tensor<64x32xf16>
  %v20 = arith.constant 32 : i64
  %v21 = arith.constant 32 : i64
  %v22 = arith.constant 1 : i64
  %v23 = arith.constant 32 : i64
  %v24 = arith.constant 0 : i64
  %v25 = arith.constant 32 : i64
  %v26 = arith.constant 16 : i64
  %v27 = arith.constant 1 : i64
  %v28 = arith.constant 16 : i64
  %v29 = arith.constant 0 : i64
  %v30 = arith.constant dense<0x0> : tensor<64x16xf32>
  %v31 = arith.constant dense<0x0> : tensor<64x1xf32>
  %v32 = arith.constant 32 : i64
  %v33 = arith.constant 0 : i64
  %v34 = arith.constant 16 : i64
  %v38, %v39 = scf.for %v35 = %v33 to %v32 step %v34 iter_args(%v36 = %v30, %v37 = %v31) -> (tensor<64x16xf32>, tensor<64x1xf32>) : i64 {
    %v40 = tile.load_view %a1 sizes [%v20, %v21] strides [%v23, %v22] at [%v13, %v35] : tensor<32x16xf16>
    %v41 = arith.constant dense<0x0> : tensor<64x16xf32>
    %v42 = tile.dot %v19, %v40, %v41 {} : tensor<64x32xf16>, tensor<32x16xf16> -> tensor<64x16xf32>
    %v43 = arith.constant dense<0xc0400000> : tensor<64x16xf32>
    %v44 = arith.maxnumf %v42, %v43 : tensor<64x16xf32>
    %v45 = arith.constant dense<0x40400000> : tensor<64x16xf32>
    %v46 = arith.minnumf %v44, %v45 : tensor<64x16xf32>
    %v47 = tile.load_view %a2 sizes [%v25, %v26] strides [%v28, %v27] at [%v35, %v10] : tensor<16x16xf16>
    %v48 = arith.truncf %v46 : tensor<64x16xf32> to tensor<64x16xf16>
    %v49 = tile.dot %v48, %v47, %v36 {} : tensor<64x16xf16>, tensor<16x16xf16> -> tensor<64x16xf32>
    scf.yield %v49, %v37 : tensor<64x16xf32>, tensor<64x1xf32>
  } {tile.stages = 2 : i32}
  %v50 = tile.broadcast %v39 : tensor<64x1xf32> -> tensor<64x16xf32>
  %v51 = arith.addf %v38, %v50 : tensor<64x16xf32>
  %v52 = arith.constant 64 : i64
  %v53 = arith.constant 16 : i64
  %v54 = arith.constant 1 : i64
  %v55 = arith.constant 16 : i64
  %v56 = arith.constant 0 : i64
  tile.store_view %v51, %a3 sizes [%v52, %v53] strides [%v55, %v54] at [%v6, %v10] : tensor<64x16xf32>
  return
}
