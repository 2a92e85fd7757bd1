// Replaces `operator new`, so only one file of a program may include it. A sanitizer has its own.
#pragma once

#include <tilewright/detail/export.h>

#include <cstdlib>
#include <new>

#ifndef TW_SANITIZE
// NOLINTBEGIN(misc-definitions-in-headers): a replacement cannot be inline
static thread_local int allocations = 0;

TW_API void* operator new(size_t bytes) {
  ++allocations;
  if (void* data = std::malloc(bytes)) return data;
  throw std::bad_alloc();
}
TW_API void operator delete(void* data) noexcept { std::free(data); }
TW_API void operator delete(void* data, size_t) noexcept { std::free(data); }
// NOLINTEND(misc-definitions-in-headers)
#endif
