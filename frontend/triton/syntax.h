// The text of Triton's IR (TTIR) as a tree. MLIR cannot parse that text without Triton's own dialect, so this reads
// what every op's line has in common, and leaves its meaning to the importer. Its strings point into the text.
#pragma once

#include <llvm/ADT/SmallVector.h>
#include <llvm/ADT/StringRef.h>

#include <optional>
#include <string>
#include <vector>

namespace tw::ttir {

struct Type {
  enum Kind : uint8_t { number, pointer, descriptor };
  Kind kind = number;
  /// As "f32". For a pointer or a descriptor, what it points to.
  llvm::StringRef element;
  /// Empty for a scalar. For a descriptor, its block.
  llvm::SmallVector<int64_t, 2> shape;
};

/// The Python line, or the line of the TTIR if it names none.
struct Place {
  llvm::StringRef file;
  int line = 0, column = 0;
};

struct Attributes {
  /// Each value is its text, which is empty for a flag.
  llvm::SmallVector<std::pair<llvm::StringRef, llvm::StringRef>, 2> entries;

  std::optional<llvm::StringRef> find(llvm::StringRef name) const;
  llvm::StringRef text(llvm::StringRef name) const { return find(name).value_or(""); }
  std::optional<int64_t> integer(llvm::StringRef name) const;
  /// Of an `array<i32: ...>`.
  llvm::SmallVector<int64_t> integers(llvm::StringRef name) const;
};

/// `%name#result`.
struct Use {
  llvm::StringRef name;
  unsigned result = 0;
};

struct Definition {
  llvm::StringRef name;
  unsigned count = 1;
  /// Only for the argument of a block or function.
  Type type;
  Attributes attributes;
};

struct Successor {
  llvm::StringRef label;
  llvm::SmallVector<Use, 2> operands;
};

struct Op;

struct Block {
  llvm::StringRef label;
  std::vector<Definition> arguments;
  std::vector<Op> ops;
};

using Region = std::vector<Block>;

struct Op {
  struct Word {
    llvm::StringRef text;
    size_t operandsBefore;
  };

  llvm::StringRef name;
  std::vector<Definition> results;
  /// A function's parameters, or the names that a loop binds, as in `%i = %start`.
  std::vector<Definition> arguments;
  llvm::SmallVector<Use, 3> operands;
  /// Keywords, such as a comparison's predicate.
  llvm::SmallVector<Word, 1> words;
  /// A string with its quotes, a symbol, or the value and type of a constant.
  llvm::StringRef literal;
  Attributes attributes;
  /// Those before and after an `->` or a `to`.
  llvm::SmallVector<Type, 1> types, resultTypes;
  std::vector<Successor> successors;
  std::vector<Region> regions;
  Place place;
  llvm::StringRef location;
};

/// The ops of the module. Throws KernelError, with the line of `file`, for text that is not TTIR.
std::vector<Op> parse(llvm::StringRef text, llvm::StringRef file);

/// The contents of a string literal, with or without its quotes.
std::string unescape(llvm::StringRef literal);

}  // namespace tw::ttir
