tw_dialect(tile)
tw_dialect(tgpu)

tw_component(tw_tile_dialect MLIR tile/tile.cpp tile/fold.cpp tile/verify.cpp)
tw_component(tw_tgpu_dialect MLIR tgpu/tgpu.cpp tgpu/syntax.cpp
  layout/layout.cpp layout/families.cpp layout/shared_layout.cpp)
