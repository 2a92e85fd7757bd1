tw_tablegen(tile/tile_ops.td
  tile/tile_dialect.h.inc -gen-dialect-decls  tile/tile_dialect.cpp.inc -gen-dialect-defs
  tile/tile_enums.h.inc -gen-enum-decls       tile/tile_enums.cpp.inc -gen-enum-defs
  tile/tile_types.h.inc -gen-typedef-decls    tile/tile_types.cpp.inc -gen-typedef-defs
  tile/tile_ops.h.inc -gen-op-decls           tile/tile_ops.cpp.inc -gen-op-defs)

tw_component(tw_tile_dialect MLIR tile/tile.cpp tile/fold.cpp tile/verify.cpp)
