// The type that a `DType` has in the `tile` dialect.
#pragma once

#include <mlir/IR/Builders.h>
#include <tilewright/types.h>

namespace tw::tracer {

/// Integers are signless: the ops carry the sign.
inline mlir::Type scalar_type(mlir::MLIRContext* context, DType dtype) {
  mlir::Builder types(context);
  switch (dtype) {
    case DType::boolean:
      return types.getI1Type();
    case DType::f8e4m3:
      return types.getType<mlir::Float8E4M3FNType>();
    case DType::f8e5m2:
      return types.getType<mlir::Float8E5M2Type>();
    case DType::f16:
      return types.getF16Type();
    case DType::bf16:
      return types.getBF16Type();
    case DType::f32:
      return types.getF32Type();
    case DType::f64:
      return types.getF64Type();
    default:
      return types.getIntegerType(8 * size_of(dtype));
  }
}

}  // namespace tw::tracer
