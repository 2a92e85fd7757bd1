#include <llvm/ADT/MapVector.h>

#include "dialects/tgpu/tgpu.h"
#include "frontend/explain/parts.h"

namespace tw::detail::explain {
namespace {

/// Where each number leads. An element's coordinates are the sum of those of its register, lane and warp.
json::Array points_of(llvm::ArrayRef<layout::Digit> digits, size_t rank) {
  json::Array points;
  for (int64_t number = 0; number < layout::countOf(digits); ++number)
    points.push_back(json::Array(layout::pointOf(digits, number, rank)));
  return points;
}

json::Object describe(mlir::RankedTensorType tile) {
  const layout::Layout& layout = tgpu::layoutOf(tile);
  return json::Object{{"text", llvm::formatv("{0}", tile.getEncoding()).str()},
                      {"shape", json::Array(tile.getShape())},
                      {"registers", points_of(layout.registers(), tile.getRank())},
                      {"lanes", points_of(layout.lanes(), tile.getRank())},
                      {"warps", points_of(layout.warps(), tile.getRank())}};
}

json::Object describe(tgpu::BufferType buffer) {
  const layout::Shape shape = buffer.getShape();
  json::Array offsets;
  layout::Point point(shape.size());
  for (int64_t element = 0; element < mlir::ShapedType::getNumElements(shape); ++element) {
    offsets.push_back(buffer.getLayout().offsetOf(point, shape));
    for (size_t dim = shape.size(); dim-- > 0 && ++point[dim] == shape[dim];) point[dim] = 0;
  }
  return json::Object{{"text", llvm::formatv("{0}", mlir::Type(buffer)).str()},
                      {"shape", json::Array(shape)},
                      {"slots", buffer.getSlots()},
                      {"elementBytes", buffer.getElementBytes()},
                      {"offsets", std::move(offsets)}};
}

}  // namespace

json::Array describe_layouts(mlir::ModuleOp module) {
  // Going by types alone covers every op, and buffers inside other types.
  llvm::MapVector<mlir::Type, json::Array> places;
  const auto note = [&](mlir::Operation* op, mlir::Type whole) {
    whole.walk([&](mlir::Type type) {
      auto tile = llvm::dyn_cast<mlir::RankedTensorType>(type);
      if (tile && tile.getEncoding())
        type = tile.clone(mlir::IntegerType::get(module.getContext(), 1));  // one drawing for all element types
      else if (!llvm::isa<tgpu::BufferType>(type))
        return;
      if (json::Value place = place_of(op); !llvm::is_contained(places[type], place))
        places[type].push_back(std::move(place));
    });
  };
  module.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    for (const mlir::Type type : op->getResultTypes()) note(op, type);
  });

  json::Array layouts;
  for (auto& [type, lines] : places) {
    auto buffer = llvm::dyn_cast<tgpu::BufferType>(type);
    json::Object layout = buffer ? describe(buffer) : describe(llvm::cast<mlir::RankedTensorType>(type));
    layout["places"] = std::move(lines);
    layouts.push_back(std::move(layout));
  }
  return layouts;
}

}  // namespace tw::detail::explain
