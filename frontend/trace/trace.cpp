#include "frontend/trace/trace.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/IR/Diagnostics.h>
#include <mlir/IR/Matchers.h>
#include <mlir/IR/Verifier.h>
#include <tilewright/detail/parameters.h>
#include <tilewright/error.h>

#include "frontend/autodiff/markers.h"
#include "frontend/trace/recheck.h"
#include "frontend/trace/site.h"

namespace tw::tracer {
namespace {

// Views and loops make constants that they may never use, and add origins that turn out to be zero.
void drop_bookkeeping(mlir::func::FuncOp function) {
  function.walk([](mlir::arith::AddIOp add) {
    if (!mlir::matchPattern(add.getRhs(), mlir::m_Zero())) return;
    add.replaceAllUsesWith(add.getLhs());
    add.erase();
  });
  function.walk([](mlir::arith::ConstantOp constant) {
    if (constant->use_empty()) constant.erase();
  });
}

void verify(mlir::ModuleOp module) {
  std::string problem;
  const mlir::ScopedDiagnosticHandler handler(module.getContext(), [&](mlir::Diagnostic& diagnostic) {
    llvm::raw_string_ostream(problem) << diagnostic.getLocation() << ": " << diagnostic << "\n";
  });
  if (mlir::failed(mlir::verify(module))) throw InternalError("the tracer recorded invalid IR: " + problem);
}

}  // namespace

mlir::OwningOpRef<mlir::ModuleOp> trace(mlir::MLIRContext& context, std::string_view name,
                                        llvm::function_ref<void()> body, Checks checks, Markers markers) {
  context.loadDialect<tile::TileDialect, mlir::arith::ArithDialect, mlir::math::MathDialect, mlir::scf::SCFDialect,
                      mlir::func::FuncDialect>();
  Transcript transcript;
  Tracer tracer(context, checks == Checks::all ? Recorder::writing(transcript) : Recorder());
  tracer.prints = checks == Checks::all;
  body();
  tracer.throw_if_failed();
  tracer.recorder.end({});
  if (checks == Checks::all) check_plain_state(context, transcript, body);

  mlir::Block* block = tracer.scope().block;
  const auto located =
      llvm::find_if(*block, [](mlir::Operation& op) { return llvm::isa<mlir::FileLineColLoc>(op.getLoc()); });
  const mlir::Location location = located == block->end() ? tracer.locate(kNowhere) : located->getLoc();

  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(location);
  auto builder = mlir::OpBuilder::atBlockEnd(module->getBody());
  auto function =
      mlir::func::FuncOp::create(builder, location, name, builder.getFunctionType(block->getArgumentTypes(), {}));
  move_into(function.getBody(), block);
  builder.setInsertionPointToEnd(block);
  mlir::func::ReturnOp::create(builder, location);
  if (!tracer.remarks.empty()) function->setAttr(tile::kRemarks, builder.getArrayAttr(tracer.remarks.getArrayRef()));
  widen_offsets(function, tracer.signed_ops);
  if (markers == Markers::stripped) autodiff::strip_markers(function);
  drop_bookkeeping(function);
  verify(*module);
  return module;
}

}  // namespace tw::tracer

namespace tw::detail {

Handle build::parameter(Element element) {
  tracer::Site site(tracer::kNowhere);
  const bool is_bool = element.dtype == DType::boolean;
  const mlir::Type type = is_bool ? site.builder.getI8Type() : site.type_of(element);
  const mlir::Value argument = site.tracer.scope().block->addArgument(type, site.location);
  return site.result(is_bool ? site.is_not_zero(argument) : argument, element);
}

}  // namespace tw::detail
