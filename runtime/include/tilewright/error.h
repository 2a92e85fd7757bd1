#pragma once

#include <tilewright/detail/export.h>

#include <stdexcept>

namespace tw {

/// Every failure is one of the four kinds below.
class TW_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The kernel is wrong. The message starts with the user's file and line.
class TW_API KernelError : public Error {
 public:
  using Error::Error;
};

/// The launch is wrong: its grid, arguments, options or device name.
class TW_API LaunchError : public Error {
 public:
  using Error::Error;
};

/// The device or its driver is missing or has failed, or a kernel faulted on it.
class TW_API DeviceError : public Error {
 public:
  using Error::Error;
};

/// Tilewright is wrong. The message names a file that reproduces the fault, where there is one.
class TW_API InternalError : public Error {
 public:
  using Error::Error;
};

}  // namespace tw
