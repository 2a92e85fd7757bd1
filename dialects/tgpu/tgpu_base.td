include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/TensorEncoding.td"

def Tgpu_Dialect : Dialect {
  let name = "tgpu";
  let cppNamespace = "::tw::tgpu";
  let summary = "Where each element lives, and when it moves";
  let description = [{
    Every tile has a layout as its encoding. `tile`, `arith`, `math` and `scf` ops stay for all that one thread does
    alone; these ops say how threads exchange data. Every thread holds the same copy of a scalar, so all take the same
    branches.
  }];
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
  let dependentDialects = ["::tw::tile::TileDialect"];
}

def Tgpu_Layout : AttrDef<Tgpu_Dialect, "Layout", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let mnemonic = "layout";
  let summary = "Which register of which thread holds each element: see dialects/layout/layout.h";
  let parameters = (ins AttrParameter<"::tw::layout::Layout", "", "const ::tw::layout::Layout&">:$value);
  let hasCustomAssemblyFormat = 1;
}

def Tgpu_Buffer : TypeDef<Tgpu_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "Shared memory for `slots` tiles: see dialects/layout/shared_layout.h";
  let parameters = (ins "int64_t":$slots, ArrayRefParameter<"int64_t">:$shape, "::mlir::Type":$elementType,
      AttrParameter<"::tw::layout::SharedLayout", "", "const ::tw::layout::SharedLayout&">:$layout);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    int64_t getElementBytes() const;
    /// A swizzle that hardware applies repeats over 8 rows, counted from address 0.
    int64_t getAlignment() const;
    int64_t getSlotBytes() const;
    /// Of all its slots.
    int64_t getBytes() const { return getSlots() * getSlotBytes(); }
    BufferType withSlots(int64_t slots) const;
  }];
}

def Tgpu_Unit : I32EnumAttr<"Unit", "what multiplies", [
    I32EnumAttrCase<"Fma", 0, "fma">, I32EnumAttrCase<"MmaSync", 1, "mma_sync">, I32EnumAttrCase<"Wgmma", 2, "wgmma">]> {
  let cppNamespace = "::tw::tgpu";
}

def Tgpu_TurnStep : I32EnumAttr<"TurnStep", "a step in taking turns", [I32EnumAttrCase<"Begin", 0, "begin">,
    I32EnumAttrCase<"Take", 1, "take">, I32EnumAttrCase<"Pass", 2, "pass">, I32EnumAttrCase<"End", 3, "end">]> {
  let cppNamespace = "::tw::tgpu";
}
