#pragma once

#include <mlir/IR/TensorEncoding.h>

#include "dialects/layout/layout.h"
#include "dialects/layout/shared_layout.h"
#include "dialects/tile/tile.h"

#include "dialects/tgpu/tgpu_dialect.h.inc"
#include "dialects/tgpu/tgpu_enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/tgpu/tgpu_attrs.h.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/tgpu/tgpu_types.h.inc"
#define GET_OP_CLASSES
#include "dialects/tgpu/tgpu_ops.h.inc"

namespace tw::tgpu {

// Attributes of the kernel's function.
inline constexpr llvm::StringLiteral kTarget = "tgpu.target";             // string; "sm_90a" if absent
inline constexpr llvm::StringLiteral kSharedBytes = "tgpu.shared_bytes";  // i64, once memory is allocated
// i32: how many stages the loops give up, since their buffers did not fit in shared memory.
inline constexpr llvm::StringLiteral kStagesGivenUp = "tgpu.stages_given_up";
// An array of strings. If it is present, schedule-loops fills it with the timeline of each loop, as JSON.
inline constexpr llvm::StringLiteral kTimelines = "tgpu.timelines";
// i32, the CTAs in a cluster. It marks a persistent kernel, which loops over the grid in its last three parameters.
inline constexpr llvm::StringLiteral kPersistentCluster = "tgpu.persistent_cluster";
// i32, 1 or 4: the producer is not one thread but this many warps, which hold tiles.
inline constexpr llvm::StringLiteral kProducerWarps = "tgpu.producer_warps";
// i32, the programs in a cluster of a kernel that exchanges tiles among them. Such a kernel is not persistent.
inline constexpr llvm::StringLiteral kProgramCluster = "tgpu.program_cluster";
// A unit attribute: shared memory has no room to stage TMA stores.
inline constexpr llvm::StringLiteral kNoStaging = "tgpu.no_staging";

// On an scf.for, a unit attribute: its copies skip the previous iteration's stage, which a wgmma may still be reading.
inline constexpr llvm::StringLiteral kSpareSlot = "tgpu.spare_slot";
// On an scf.for, a string: the schedule that schedule-loops gave it, unless its ops are as they were written.
inline constexpr llvm::StringLiteral kSchedule = "tgpu.schedule";
// On an scf.for, a unit attribute: its warpgroups are to issue their MMAs in turn.
inline constexpr llvm::StringLiteral kPingPong = "tgpu.ping_pong";

// Attributes of a load, store or copy. Without them it accesses one element at a time.
inline constexpr llvm::StringLiteral kVector = "tgpu.vector";       // array<i64: dimension, elements>
inline constexpr llvm::StringLiteral kMask = "tgpu.mask";           // "whole", "prefix" or "any": see MaskKind
inline constexpr llvm::StringLiteral kReadOnly = "tgpu.read_only";  // unit: the kernel never writes this memory
// Unit: a vector may be unaligned, and is contiguous unless it wraps round the end of a rotated row. Both are checked
// at run time, and the mask's kind applies only to contiguous vectors.
inline constexpr llvm::StringLiteral kChecked = "tgpu.checked";
// Unit, on a load: specialize-warps will make it a `cp.async` of the producer. Its vectors are those of that copy.
inline constexpr llvm::StringLiteral kByProducer = "tgpu.by_producer";

inline constexpr int64_t kMaxTensorRank = 5;

/// What a mask can do to one vector: keep all of it or none, keep its first elements, or anything.
enum class MaskKind : uint8_t { Whole, Prefix, Any };

struct Vectors {
  int64_t dim = 0, length = 1;
  MaskKind mask = MaskKind::Whole;
};

Vectors vectorsOf(mlir::Operation* access);
void setVectors(mlir::Operation* access, Vectors vectors);

const layout::Layout& layoutOf(mlir::Type tile);
inline const layout::Layout& layoutOf(mlir::Value tile) { return layoutOf(tile.getType()); }
mlir::RankedTensorType withLayout(mlir::Type tile, const layout::Layout& layout);

/// In memory a mask takes a byte.
inline int64_t bytesOf(mlir::Type type) { return (tile::bitsOf(type) + 7) / 8; }

/// The allocation that a stage or a reinterpretation is part of.
AllocOp allocationOf(mlir::Value buffer);

/// The index of `buffer` in its multi-buffer, or null if it is not a stage of one.
mlir::Value slotIndexOf(mlir::Value buffer);

/// Whether `buffer` has the shape of a mailbox: the two mbarriers of one stage, and a word.
bool isMailbox(mlir::Type buffer);

/// The number of stages in an mbarrier pipeline.
inline int64_t slotsOfQueue(mlir::Value queue) { return mlir::cast<BufferType>(queue.getType()).getShape().front(); }

}  // namespace tw::tgpu
